"""The speed targets of one fit, its checks and its report."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import SEED, SHARED, best, command, direct_stan, force_avx2, least_ess, row
from oracles import assert_matches_reference, reference_case, tutorial_case
from replicability import ReplicabilityEstimator, checks, replication_probabilities
from replicability._data.tables import reduce_table
from replicability._utils.threads import thread_count
from replicability.datasets import simulate_eqtl


def against_direct():
    table, settings, exact = reference_case("typical")
    found = {}
    for engine in ("stan", "native"):
        model = ReplicabilityEstimator(**settings, engine=engine, random_state=1)
        seconds, _ = best(lambda model=model: model.fit(table))
        assert_matches_reference(model.probabilities(), exact)
        found[engine] = seconds, least_ess(model.posterior_)
    seconds, draws = direct_stan(table, model.priors_)
    effects = draws["beta_s"], draws["beta"], settings["eps"]
    assert_matches_reference(replication_probabilities(*effects, beta_new=draws["beta_new"]), exact)
    for engine, (ours, ess) in found.items():
        ratio = ess / ours * seconds / least_ess(draws)
        job, baseline = f"`fit`, {engine}", "the direct fit, for equal effective draws"
        row(job, "3 studies of eQTL size", ours, baseline, ratio=ratio, least=30)


def many_rows():
    fits, passes = [], []
    for rows in (10**3, 10**7):
        table = simulate_eqtl(sizes=[rows // 4] * 4, random_state=1).sample(frac=1, random_state=1)
        model = ReplicabilityEstimator(0.1, outcome="y", random_state=1)
        fits.append(best(partial(model.fit, table), 5)[0])
        reduce = partial(reduce_table, table, None, model._roles(), thread_count(None))
        passes.append(best(reduce, 5)[0])
    ratio = (fits[1] - passes[1]) / (fits[0] - passes[0])
    baseline = "(less the pass over the rows, 1e7 over 1e3)"
    row("`fit`, stan", "1e3 / 1e7 shuffled rows", fits, baseline, ratio=ratio, most=1.25)


def by_default():
    """The largest jobs that go to Stan, and two beyond them, take a few seconds at most."""
    random, seconds, engines = np.random.default_rng(SEED), [], []
    for studies, correlation in [(188, None), (32, 0.2), (1000, None), (80, 0.2)]:
        se = random.uniform(0.05, 0.3, studies)
        estimate = random.normal(random.normal(0.2, 0.1, studies), se)
        table = pd.DataFrame({"study": range(studies), "estimate": estimate, "se": se})
        settings = {"outcome": "estimate", "se": "se", "error_correlation": correlation}
        before = processor_time()
        model = ReplicabilityEstimator(0.1, **settings, random_state=SEED).fit(table)
        seconds.append(processor_time() - before)
        assert model.diagnostics_["converged"]
        engines.append(model.diagnostics_["engine"])
    assert engines == ["stan", "stan", "native", "native"]
    baseline = "(seconds of processor time)"
    row("`fit`, auto: stan", "188 / 32 correlated studies", baseline=baseline, ratio=seconds[:2])
    inputs = "1,000 / 80 correlated studies"
    row("`fit`, auto: native", inputs, baseline=baseline, ratio=seconds[2:], most=3)


def processor_time():
    """It includes Stan's processes."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def refits():
    table, settings, _ = tutorial_case(SHARED)
    model = ReplicabilityEstimator(**settings, random_state=SEED).fit(table)
    direct, _ = direct_stan(table, model.priors_)
    work = ReplicabilityEstimator.leave_one_out, checks.prior_sensitivity
    seconds, results = best(lambda: [f(model) for f in (*work, checks.simulation_calibration)])
    assert all(result.status.isin(["ok", "weak_evidence"]).all() for result in results[:2])
    assert not results[2].unsettled.any()
    job = "leave-one-out, sensitivity and simulation"
    row(job, "RepliBayes's tutorial", seconds, "one direct fit", direct, least=50)

    table = pd.read_csv(SHARED / "data" / "manylabs2_direction_ses.csv")
    columns = {"study": "site", "predictor": "high_ses", "outcome": "north"}
    sites = ReplicabilityEstimator(10, **columns, random_state=SEED).fit(table)
    seconds, result = best(sites.leave_one_out)
    assert result.loo_overall_mcse.max() <= 0.01
    row("`leave_one_out`", "Many Labs 2, 64 sites", seconds, "that direct fit", direct, least=50)


def report():
    file = SHARED / "data" / "manylabs1_anchoring.csv"
    columns = {"study": "site", "predictor": "high_anchor", "outcome": "guess"}
    model = ReplicabilityEstimator(5000, **columns, random_state=0)
    fit, _ = best(partial(model.fit, pd.read_csv(file)))
    options = [word for name, column in columns.items() for word in (f"--{name}", column)]
    with tempfile.TemporaryDirectory() as folder:
        plain, full = (
            command("fit", file, *options, "--eps", 5000, *extra, repeats=5)[0]
            for extra in ([], ["--report", Path(folder, "report.html")])
        )
    row("what `--report` adds", "Many Labs 1, 36 sites", full - plain, "the fit", fit, least=1)


if __name__ == "__main__":
    force_avx2()
    against_direct()
    many_rows()
    by_default()
    refits()
    report()
