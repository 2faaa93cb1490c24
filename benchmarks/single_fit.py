"""One fit, against the direct Stan transcription; and the cost of many rows."""

import tempfile
from pathlib import Path

from common import SHARED, best, command, direct_stan, finish, least_ess, target
from oracles import assert_matches_reference, reference_case
from replicability import ReplicabilityEstimator, replication_probabilities
from replicability.datasets import simulate_eqtl
from replicability.reduction import Roles, reduce_table
from replicability.settings import thread_count


def against_direct():
    table, settings, exact = reference_case(SHARED, "typical")
    rates = {}
    for engine in ("stan", "native"):
        model = ReplicabilityEstimator(**settings, engine=engine, random_state=1)
        seconds, _ = best(lambda model=model: model.fit(table))
        assert_matches_reference(model.probabilities(), exact)
        ess = least_ess(model.posterior_)
        rates[engine] = ess / seconds
        print(f"typical, {engine}: {seconds:.3f} s, ESS {ess:,.0f}")
    seconds, draws = direct_stan(table, model.priors_)
    effects = draws["beta_s"], draws["beta"], settings["eps"]
    assert_matches_reference(replication_probabilities(*effects, beta_new=draws["beta_new"]), exact)
    print(f"typical, direct transcription: {seconds:.1f} s, ESS {least_ess(draws):,.0f}")
    for engine, rate in rates.items():
        ratio = rate * seconds / least_ess(draws)
        target(f"{engine}: times its effective draws per second", ratio, least=30)


def many_rows():
    times = {}
    for rows in (10**3, 10**7):
        table = simulate_eqtl(sizes=[rows // 4] * 4, random_state=1).sample(frac=1, random_state=1)
        model = ReplicabilityEstimator(0.1, outcome="y", random_state=1)
        fit, _ = best(lambda model=model, table=table: model.fit(table), 5)
        roles = Roles("study", "x", "y")
        reading, _ = best(lambda t=table, r=roles: reduce_table(t, None, r, thread_count(None)), 5)
        with tempfile.TemporaryDirectory() as folder:
            table[["study", "x", "y"]].round(5).to_csv(Path(folder, "rows.csv"), index=False)
            seconds, megabytes = command("fit", Path(folder, "rows.csv"), "--eps", 0.1)
        times[rows] = fit - reading
        print(
            f"{rows:.0e} shuffled rows: fit {fit:.3f} s, of which the pass {reading:.3f} s; "
            f"the command on a CSV {seconds:.1f} s, {megabytes:.0f} MB"
        )
    target("time beside the pass, 1e7 over 1e3 rows", times[10**7] / times[10**3], most=1.25)


if __name__ == "__main__":
    against_direct()
    many_rows()
    finish()
