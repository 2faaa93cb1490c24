"""The checks that refit the model, against one fit of the direct Stan transcription."""

import pandas as pd
from common import SHARED, best, command, direct_stan, finish, target
from oracles import tutorial_case
from replicability import ReplicabilityEstimator, checks

if __name__ == "__main__":
    table, settings, _ = tutorial_case(SHARED)
    model = ReplicabilityEstimator(**settings, random_state=0).fit(table)
    direct, _ = direct_stan(table, model.priors_)
    print(f"one direct fit: {direct:.1f} s")
    total = 0
    for check in (
        ReplicabilityEstimator.leave_one_out,
        checks.prior_sensitivity,
        checks.simulation_calibration,
    ):
        seconds, result = best(lambda check=check: check(model))
        assert (
            result.status.isin(["ok", "weak_evidence"]).all()
            if "status" in result
            else not result.unsettled.any()
        )
        print(f"{check.__name__}: {seconds * 1e3:.0f} ms")
        total += seconds
    target("the direct fit over all three", direct / total, least=50)

    file = SHARED / "data" / "manylabs2_direction_ses.csv"
    columns = {"study": "site", "predictor": "high_ses", "outcome": "north"}
    sites = ReplicabilityEstimator(10, **columns, random_state=0).fit(pd.read_csv(file))
    seconds, result = best(sites.leave_one_out)
    assert result.loo_overall_mcse.max() <= 0.01
    print(f"leave_one_out, {result.sizes['study']} sites: {seconds * 1e3:.0f} ms")
    target("the direct fit over it", direct / seconds, least=50)
    options = [word for name, column in columns.items() for word in (f"--{name}", column)]
    for extra in ([], ["--engine", "native"], ["--check", "all"]):
        seconds, _ = command("fit", file, *options, "--eps", 10, *extra)
        print(f"the command on these sites {' '.join(extra)}: {seconds:.1f} s")
    finish()
