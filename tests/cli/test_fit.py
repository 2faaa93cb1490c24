import json
import subprocess
import sys

import pandas as pd
import pytest
from replicability import ReplicabilityEstimator
from replicability.datasets import load_bcg, simulate_eqtl

QUICK = ("--engine", "native")


@pytest.fixture
def bcg(tmp_path):
    load_bcg().to_csv(tmp_path / "bcg.csv", index=False)
    return "fit", tmp_path / "bcg.csv", "--study", "trial", "--estimate", "log_risk_ratio"


@pytest.mark.parametrize(
    ("file", "options", "phrases"),
    [
        (
            "manylabs1_anchoring.csv",
            "--study site --predictor high_anchor --outcome guess --eps 1000",
            ["The effect replicates.", "36 studies, 5,572 rows.", "Sampler: stan"],
        ),
        (
            "star_kindergarten.csv",
            "--study site --predictor small_class --outcome math --eps 5",
            [
                "uncertain",
                "missing values: 2.",
                "'14' is left out: constant predictor",
                "Sampler: native",
            ],
        ),
        (
            "metadat_bcg.csv",
            "--study trial --estimate yi --variance vi --eps 0.1",
            [
                "The effect replicates.",
                "7 of the 13 studies have an effect below -0.1",
                "Sampler: stan",
            ],
        ),
    ],
)
@pytest.mark.one_case_in(3)
def test_real_data_on_the_engine_that_suits_them(shared, command, file, options, phrases):
    printed = command("fit", shared / "data" / file, *options.split())
    assert [phrase for phrase in phrases if phrase not in printed] == []


def test_files_hold_the_estimators_numbers(command, bcg, tmp_path):
    for name in ("out.csv", "out.json"):
        command(*bcg, *QUICK, "--eps", 0.5, "--eps", 0.7, "--out", tmp_path / name)
    columns = {"study": "trial", "outcome": "log_risk_ratio", "se": "se"}
    model = ReplicabilityEstimator([0.5, 0.7], **columns, engine="native", random_state=0)
    expected = model.fit(load_bcg()).probabilities().sel(eps=0.7, k=7, study="Aronson 1948")
    document = json.loads((tmp_path / "out.json").read_text())
    assert document["format_version"] == 1
    for table in (pd.read_csv(tmp_path / "out.csv"), pd.DataFrame(document["probabilities"])):
        rows = table.query("analysis == 'hierarchical' and eps == 0.7 and k == 7")
        [row] = rows.query("quantity == 'cond' and study == 'Aronson 1948'").itertuples()
        assert row.probability == pytest.approx(float(expected["cond"]))
        assert row.draws == expected["cond_draws"]


def test_weak_evidence_leads(command, tmp_path):
    for rows in ("a,0,10\nb,0,10\nc,0,10", "a,1,0.01\nb,0,10\nc,0,10"):
        (tmp_path / "t.csv").write_text(f"study,estimate,se\n{rows}\n")
        printed = command("fit", tmp_path / "t.csv", "--se", "se", "--eps", 0.1)
        assert printed.startswith("Too weak to say.")


def test_out_replaces_only_earlier_results(command, bcg, tmp_path):
    assert "is the input" in command(*bcg, "--eps", 0.1, "--out", bcg[1], code=2)
    pd.testing.assert_frame_equal(pd.read_csv(bcg[1]), load_bcg())
    first, second = (command(*bcg, *QUICK, "--eps", 0.1, "--out", tmp_path / "r.csv") for _ in "12")
    assert first == second


def test_labels_stay_text(command, tmp_path):
    labels = ["=1+1", "@x", "-2+3", "-4", "東京", "\x1b[2J"]
    table = pd.DataFrame({"study": labels, "estimate": [1, 1, 1, 1, 1, None], "se": 0.1})
    table.to_csv(tmp_path / "t.csv", index=False)
    options = "--se", "se", "--eps", 0.1, "--out", tmp_path / "r.csv"
    assert "\x1b" not in command("fit", tmp_path / "t.csv", *QUICK, *options)
    written = pd.read_csv(tmp_path / "r.csv").study.dropna().unique()
    assert list(written) == ["'=1+1", "'@x", "'-2+3", "-4", "東京"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "eps is missing"),
        (("--eps", 0.1, "--se", "sse"), "no column 'sse'. Did you mean 'se'?"),
        (("--eps", 0.1, "--k", 14), "k must be between"),
        (("--eps", 0.1, "--predictor", "x"), "options of one kind"),
        (("--eps", 0.1, "--prior", "beta_sd=1"), "must be one of 'beta_loc'"),
        (("--eps", 0.1, "--out", "r.txt"), "must end in .csv or .json"),
    ],
)
def test_bad_options_are_named(command, bcg, options, message):
    assert message in command(*bcg, *options, code=2)


def modules_loaded(*words):
    script = "import sys; from replicability._cli import main\ntry: assert not main()\n"
    script += "finally: print(*sys.modules, file=sys.stderr)"
    arguments = [sys.executable, "-c", script, *map(str, words)]
    loaded = set(
        subprocess.run(arguments, capture_output=True, text=True, check=True).stderr.split()
    )
    assert "replicability._cli" in loaded
    return loaded


def test_help_loads_no_numerical_library():
    libraries = {"numpy", "pandas", "scipy", "xarray", "sklearn", "pyarrow", "matplotlib"}
    assert not modules_loaded("--help") & libraries


@pytest.mark.parametrize(
    "words", ["fit --eps 0.1 --check all --report r.html", "batch --eps 0.1 --out o.csv", "meta"]
)
@pytest.mark.thorough
def test_commands_do_without_the_slowest_imports(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate_eqtl(9 if "batch" in words else 1, summary=True, random_state=0).to_csv("t.csv")
    name, *options = words.split()
    assert not modules_loaded(name, "t.csv", "--se", "se", *options) & {"sklearn", "scipy.stats"}
