"""Chooses the sampler for one effect, from the job alone, so that a seed means one answer anywhere.

Stan's work is counted in iterations times studies of summary data. A million of these take about
four seconds of processor time.
"""

from replicability._engines.problems import Problems
from replicability._engines.sampling import first_round
from replicability._engines.stan.run import CHAINS, WARM_UP

MOST_WORK = 1.2e6
"""Stan takes jobs of up to about five seconds of processor time."""
OVERHEAD = 5
"""Apart from its studies, an iteration costs as much as this many."""
ROWS = 3.5
"""A study with rows also has an intercept and a sigma, and costs this many of summary data."""
CORRELATED = 7
"""Correlated errors need a matrix factored, which adds a study's cost again for each this many."""


def choose_engine(engine: str, problem: Problems, mcse: float) -> str:
    """The engine "auto" is Stan, unless that would take more than a few seconds."""
    if engine != "auto":
        return engine
    studies = len(problem.se)
    each = 1.0 if problem.rows is None else ROWS
    if problem.correlation is not None:
        each += studies / CORRELATED
    iterations = CHAINS * WARM_UP + first_round("stan", mcse)
    return "stan" if iterations * (OVERHEAD + studies * each) <= MOST_WORK else "native"
