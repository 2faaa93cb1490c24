import numpy as np
import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator
from replicability._mixture import scoring
from replicability._models.clear_effects import ClearEffects
from replicability.datasets import simulate_eqtl

TABLE = simulate_eqtl(300, shared=0.3, specific=0.1, summary=True, random_state=0)
LIST = ["mixture_probability", "q_value", "discovery"]


def batch(eps, **settings):
    return BatchReplicabilityEstimator(eps, se="se", outcome="estimate", random_state=0, **settings)


def test_each_of_several_eps_has_the_list_that_it_has_alone():
    fitted = batch([0.1, 0.3]).fit(TABLE)
    together = fitted.discoveries(TABLE)
    assert together["discovery_eps0.1"].sum() > together["discovery_eps0.3"].sum() > 0
    for eps in (0.1, 0.3):
        own = together[[f"{name}_eps{eps}" for name in LIST]].set_axis(LIST, axis=1)
        pd.testing.assert_frame_equal(own, fitted.set_params(eps=eps).discoveries(TABLE))


@pytest.mark.parametrize("route", [[], ["--stream"]])
def test_command_lists_several_eps_and_scores_the_mixture_once_for_each(
    command, tmp_path, monkeypatch, route
):
    scored, score = [], scoring.score

    def counting(prior, studies, *arguments, **options):
        scored.append(np.count_nonzero(studies.counts))
        return score(prior, studies, *arguments, **options)

    monkeypatch.setattr(scoring, "score", counting)
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    options = ["--se", "se", "--eps", 0.1, "--eps", 0.3, "--fdr", 0.1, *route]
    printed = command("batch", tmp_path / "t.csv", *options, "--out", tmp_path / "o.parquet")
    assert sum(scored) == 2 * 300
    rows = pd.read_parquet(tmp_path / "o.parquet")
    for eps in (0.1, 0.3):
        error = np.sort(1 - rows[f"directional_eps{eps}"].to_numpy())
        length = np.sum(np.cumsum(error) <= 0.1 * np.arange(1, 301))
        assert rows[f"discovery_eps{eps}"].sum() == length
        assert f"discoveries at eps {eps}: {length}" in printed


def small_effects(size, triplets=150):
    random = np.random.default_rng(0)
    effect = np.repeat(size * random.choice([-1, 0, 1], triplets), 3)
    table = {"triplet": np.repeat(np.arange(triplets), 3), "study": list("abc") * triplets}
    return pd.DataFrame(table | {"estimate": random.normal(effect, 0.004), "se": 0.004})


@pytest.mark.parametrize("route", [[], ["--stream"]])
@pytest.mark.parametrize(("eps", "leads"), [(0.1, True), (0.01, False), (0, False)])
def test_summary_leads_with_an_eps_above_the_clear_effects(command, tmp_path, eps, leads, route):
    small_effects(0.02).to_csv(tmp_path / "t.csv", index=False)
    options = ["--se", "se", "--eps", eps, "--out", tmp_path / "o.csv", *route]
    printed = command("batch", tmp_path / "t.csv", *options)
    assert printed.startswith("The threshold eps (0.1) is larger than all") == leads
    assert ("median size is about 0.02" in printed) == leads


def test_correlated_noise_has_no_clear_effects():
    noise = np.random.default_rng(0).normal(size=(2000, 41))
    z = (noise[:, :1] + noise[:, 1:]) / np.sqrt(2)
    table = pd.DataFrame(z).stack().rename_axis(["triplet", "study"]).reset_index(name="estimate")
    studies, eps = batch(5).reduce(table.assign(se=1.0)).studies, np.full(2000, 5.0)
    assert ClearEffects.of(studies, eps).are_hidden
    correlated = studies.with_correlation(0.5 + 0.5 * np.eye(40))
    assert ClearEffects.of(correlated, eps).count == 0
