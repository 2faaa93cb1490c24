"""Each subgroup gets the answer of its own studies, and two are compared by their draws."""

import json

import numpy as np
import pandas as pd
import pytest
from replicability import InputError, Ratio, ReplicabilityEstimator
from replicability.datasets import simulate_eqtl

SETTINGS = {"outcome": "y", "se": "se", "engine": "native", "random_state": 0, "mcse": 0.004}
TABLE = pd.DataFrame(
    {
        "study": list("abcdefghi"),
        "y": [0.4, 0.5, 0.3, 0.45, 0.2, 0.3, 0.05, 0.9, 0.1],
        "se": 0.1,
        "place": ["lab"] * 4 + ["web"] * 3 + ["field", None],
    }
)


def test_levels_match_fits_of_their_own_studies(tmp_path):
    ReplicabilityEstimator(0.15, subgroup="place", **SETTINGS).fit(TABLE).save(tmp_path / "fit.nc")
    result = ReplicabilityEstimator.load(tmp_path / "fit.nc").subgroups()
    betas = []
    for seed, name in enumerate(("lab", "web"), 1):
        own = ReplicabilityEstimator(0.15, **SETTINGS | {"random_state": seed})
        verdict, level = own.fit(TABLE[TABLE.place == name]).verdict(), result.sel(level=name)
        betas.append(own.posterior_["beta"].to_numpy().ravel()[:30_000])
        assert level["kind"] == verdict.kind
        assert float(level["probability"]) == pytest.approx(verdict.probability, abs=0.02)
        assert float(level["estimate"]) == pytest.approx(np.median(betas[-1]), abs=0.01)
    gap, pair = betas[0] - betas[1], result.sel(level="lab", other="web")
    assert float(pair["differ"]) == pytest.approx(np.mean(abs(gap) > 0.15), abs=0.02)
    assert float(pair["difference"]) == pytest.approx(np.median(gap), abs=0.01)
    assert result["difference_lower"].sel(level="web", other="lab") == pytest.approx(
        -float(pair["difference_upper"])
    )
    single = result.sel(level="field")
    assert (single["studies"], single["status"]) == (1, "too_few_studies")
    assert single["differ"].isnull().all()


def test_twin_levels_do_not_share_their_random_numbers():
    twins = pd.DataFrame({"study": range(6), "y": 0.3, "se": 0.2, "half": [0, 0, 0, 1, 1, 1]})
    result = ReplicabilityEstimator(0.1, subgroup="half", **SETTINGS).fit(twins).subgroups()
    assert 0.5 < result["differ"][0, 1] < 0.8


def test_rows_take_a_level_for_each_study():
    rows = simulate_eqtl(1, dict.fromkeys("abcd", 80), random_state=0)
    rows["pair"] = rows.study.isin(["a", "b"])
    model = ReplicabilityEstimator(0.1, outcome="y", subgroup="pair", engine="native")
    assert list(model.fit(rows).subgroups()["studies"]) == [2, 2]
    with pytest.raises(InputError, match=r"Study 'a' is in more than one subgroup .*row 1\)"):
        model.fit(rows.assign(pair=rows.index % 2))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "has no subgroups"),
        ({"subgroup": "se"}, "has 1 levels"),
        ({"subgroup": "plaice"}, "Did you mean 'place'"),
        ({"subgroup": "place", "error_correlation": 0.3}, "correlated errors"),
    ],
)
def test_what_cannot_be_compared_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        ReplicabilityEstimator(Ratio(1.1), **SETTINGS, **settings).fit(TABLE).subgroups()


def test_the_command_prints_and_writes_the_subgroups(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)
    options = "--estimate y --eps-ratio 1.2 --subgroup place --out r.json --report r.html"
    printed = command("fit", "t.csv", *options.split())
    found = json.loads((tmp_path / "r.json").read_text())["subgroups"]
    assert [level["level"] for level in found["levels"]] == ["lab", "web", "field"]
    share = f"{found['pairs'][0]['differ']:.0%} that the underlying ratios of"
    assert f"{share} 'lab' and 'web' differ by more than a factor of 1.2." in printed
    assert "in no subgroup: 'i'." in printed
    assert share in (tmp_path / "r.html").read_text("utf-8")


def test_preregistered_studies_of_red_and_romance_find_less(shared, command):
    options = "--study id --estimate yi --variance vi --eps 0.1 --subgroup Preregistered"
    file = shared / "data" / "metadat_lehmann2018.csv"
    printed = command("fit", file, *options.split(), "--engine", "native")
    assert "(70 studies): The effect rests on the small studies." in printed
    assert "(11 studies): The effect replicates" not in printed
