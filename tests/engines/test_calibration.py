"""Statistical checks that take minutes: `pytest -m slow -s`."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracles import REFERENCE_CASES, names, reference_case, z_scores
from problems import random_problem
from replicability import BatchReplicabilityEstimator, Priors, ReplicabilityEstimator
from scipy import stats

pytestmark = pytest.mark.slow
ENGINES = ["native", "stan"]


def test_engines_agree_on_random_problems():
    worst, headline = [], []
    for seed in range(200):
        reduced, settings = random_problem(seed)
        batch = BatchReplicabilityEstimator(**settings, k="all", random_state=seed)
        a, b = (batch.set_params(engine=e).fit(reduced).probabilities(reduced) for e in ENGINES)
        z = z_scores(a, b)
        worst.append(max(abs(values).max(initial=0) for values in z.values()))
        headline += [
            z[n].item() for n in ("beta_pos", "beta_neg", "new_null") if 0.05 < a[n] < 0.95
        ]
    print(f"\n{len(headline)} z-scores: mean {np.mean(headline):.2f}, SD {np.std(headline):.2f}")
    print(f"largest of each problem: median {np.median(worst):.1f}, most {max(worst):.1f}")
    assert abs(np.mean(headline)) < 0.2
    assert 0.8 < np.std(headline) < 1.15
    # A problem has up to a thousand probabilities, so its largest z-score is about 3 by chance.
    assert np.mean(np.array(worst) > 4) <= 0.03
    assert max(worst) < 5


def positive_t3(random, loc, scale, size=None):
    return stats.t.isf(random.uniform(0, stats.t.sf(0, 3, loc, scale), size), 3, loc, scale)


@pytest.mark.parametrize("kind", ["zero", "study_mean", "summary"])
@pytest.mark.parametrize(("engine", "runs"), [("native", 2000), ("stan", 300)])
def test_simulation_based_calibration(engine, runs, kind):
    """The rank of a parameter drawn from the prior is uniform among its posterior draws."""
    given = {"beta_loc": 0.2, "beta_scale": 0.5, "tau_beta_loc": -0.3, "tau_beta_scale": 0.3}
    given |= {"alpha_loc": 1, "alpha_scale": 2, "tau_alpha_loc": 0.4, "tau_alpha_scale": 0.5}
    given |= {"sigma_loc": 1, "sigma_scale": 0.5}
    priors = Priors(**given, intercept=None if kind == "summary" else kind)
    random, ranks = np.random.default_rng(1), []
    study = np.repeat(np.arange(4), [5, 8, 20, 60])
    for _ in range(runs):
        truth = {"sigma_s": positive_t3(random, 1, 0.5, 4)}
        for name in ("beta", "alpha"):
            mean = given[f"{name}_loc"] + given[f"{name}_scale"] * random.standard_t(3)
            tau = positive_t3(random, given[f"tau_{name}_loc"], given[f"tau_{name}_scale"])
            members = mean + tau * random.standard_t(3, 4)
            truth |= {name: mean, f"tau_{name}": tau, f"{name}_s": members}
        truth["beta_new"] = truth["beta"] + truth["tau_beta"] * random.standard_t(3)
        if kind == "summary":
            se = np.array([1, 0.4, 0.1, 0.03])
            table = pd.DataFrame(
                {"study": range(4), "y": random.normal(truth["beta_s"], se), "se": se}
            )
        else:
            x = pd.Series(random.normal(study, 1))
            lever = x if kind == "zero" else x - x.groupby(study).transform("mean")
            mean_y = truth["alpha_s"][study] + truth["beta_s"][study] * lever
            table = pd.DataFrame(
                {"study": study, "x": x, "y": random.normal(mean_y, truth["sigma_s"][study])}
            )
        settings = {"se": "se" if kind == "summary" else None, "engine": engine, "mcse": 0.02}
        # The data come from the ordinary model, which the default would leave now and then.
        settings |= {"robust": False}
        model = ReplicabilityEstimator(0.1, priors=priors, random_state=random, **settings)
        posterior = model.fit(table, table.y).posterior_
        below = [
            (draws.to_numpy() < truth[name]).mean(axis=(0, 1)) for name, draws in posterior.items()
        ]
        ranks.append(np.hstack(below))
    p = stats.kstest(np.array(ranks), "uniform", axis=0).pvalue
    print(f"\n{engine}, {kind}: least p of {len(p)} parameters {p.min():.3f}")
    assert p.min() > 0.01 / len(p)


def spread_over_mcse(results, dim):
    ratios = []
    for name in names(results):
        middling = abs(results[name].mean(dim) - 0.5) < 0.45
        if f"{name}_draws" in results:
            middling &= results[f"{name}_draws"].mean(dim) >= 200
        ratio = results[name].std(dim, ddof=1) / results[f"{name}_mcse"].mean(dim)
        ratios += list(ratio.where(middling).to_numpy().ravel())
    return [ratio for ratio in ratios if not np.isnan(ratio)]


@pytest.mark.parametrize("route", ["batch", "batch independent", "native", "stan"])
def test_mcse_is_the_spread_over_seeds(route):
    ratios = []
    cases = {
        "stan": ("typical", "conflict", "summary_discordant"),
        "batch independent": [case for case in REFERENCE_CASES if case.startswith("summary")],
    }
    for case in cases.get(route, REFERENCE_CASES):
        table, settings, _ = reference_case(case)
        if route == "batch independent":
            # With independent errors this analysis is exact, and takes no draws.
            settings |= {"error_correlation": 0.3}
        if route.startswith("batch"):
            settings |= {"k": "all", "original": 1, "analysis": [*route.split(), "hierarchical"][1]}
            reduced = BatchReplicabilityEstimator(**settings).reduce(table.assign(triplet=0))
            models = (BatchReplicabilityEstimator(**settings, random_state=s) for s in range(200))
            results = [model.fit(reduced).probabilities(reduced) for model in models]
        else:
            models = (
                ReplicabilityEstimator(**settings, engine=route, random_state=s) for s in range(200)
            )
            results = [model.fit(table).probabilities() for model in models]
        ratios += spread_over_mcse(xr.concat(results, "seed"), "seed")
    print(f"\n{route}: {len(ratios)} probabilities, {min(ratios):.2f} to {max(ratios):.2f}")
    assert min(ratios) >= 0.7
    assert max(ratios) <= 1.3


GENOME = {"triplet": ["gene", "variant"], "study": "population", "eps": 0.1}


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        (
            "manylabs1_site_summaries.csv",
            {"triplet": ["effect"], "study": "site", "outcome": "estimate", "se": "se", "eps": 0.1},
        ),
        ("geuvadis_chr22_sumstats.csv.gz", GENOME | {"outcome": "estimate", "se": "se"}),
        (
            "geuvadis_chr22_individual.csv.gz",
            GENOME | {"outcome": "expression", "predictor": "dosage"},
        ),
    ],
)
def test_least_favourable_real_triplets_agree_with_stan(shared, file, settings):
    table = pd.read_csv(shared / "data" / file)
    batch = BatchReplicabilityEstimator(**settings, analysis="hierarchical", random_state=0)
    batch.fit(table)
    frame = batch.transform(table)
    assert set(frame.status) <= {"ok", "weak_evidence"}
    doubtful = frame.nlargest(5, "rhat").index.union(frame.nlargest(5, "draws").index)
    part = table[table.set_index(settings["triplet"]).index.isin(doubtful)]
    z = z_scores(batch.probabilities(part), batch.set_params(engine="stan").probabilities(part))
    worst = max(abs(values).max(initial=0) for values in z.values())
    print(
        f"\n{file}: {len(frame)} triplets, R-hat to {frame.rhat.max():.3f}, largest z {worst:.1f}"
    )
    assert worst < 4
