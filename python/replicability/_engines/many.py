"""The probabilities of many triplets at once, with no draws kept."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from replicability import _core, _counting
from replicability._counting import BY_K, BY_STUDY, GENERATIVE, Layout, Shares
from replicability._data.prior_table import PriorTable
from replicability._data.studies import Studies
from replicability._engines import native
from replicability._engines.problems import Problems, too_wide
from replicability._engines.sampling import sample_until_precise
from replicability._utils.types import Floats, Ints

STATUSES = (*_core.STATUSES, "divergences", "weak_evidence", "too_few_studies", "k_above_studies")


@dataclass(frozen=True)
class Sampler:
    engine: str
    mcse: float
    seed: int
    threads: int
    least_studies: int = 2
    generative_only: bool = False
    """Whether it is enough that `beta_*` and `new_*` meet the `mcse`."""


@dataclass(frozen=True)
class Scores:
    """Arrays of (triplet) or (triplet, k); those of the studies have a value for each entry."""

    shares: Shares
    rhat: Floats
    status: NDArray[np.object_]


def score(
    studies: Studies,
    priors: PriorTable,
    eps: Floats,
    k: Ints,
    analysis: "str | _core._Components",
    sampler: Sampler,
    original: int = -1,
) -> Scores:
    """For usable `studies`. `k` is (triplet, k), and `original` a position in `studies.labels`.

    `analysis` is a name, or a mixture prior.
    """
    counts = studies.counts
    enough = counts >= sampler.least_studies
    wide = too_wide(studies, priors, eps) & (analysis == "hierarchical")
    able = np.flatnonzero(enough & ~wide)
    position = np.arange(len(studies.study)) - studies.starts[studies.triplet]
    originals = np.full(len(counts), -1)
    originals[studies.triplet[studies.study == original]] = position[studies.study == original]

    own = replace(priors, numbers=priors.numbers[able])
    problems = Problems.of(studies.select(able), own, sampler.seed)
    if analysis == "prior":
        problems = native.without_data(problems)
    arguments = problems, eps[able], originals[able]
    if sampler.engine == "stan" and analysis == "hierarchical" and len(able):
        found = _with_stan(*arguments, sampler.mcse, sampler.threads)
    else:
        wanted = analysis == "independent" if isinstance(analysis, str) else analysis
        precision = sampler.mcse, sampler.generative_only
        found = _core.score(*arguments, wanted, precision, sampler.threads)

    def spread(values: NDArray[Any], fill: float) -> NDArray[Any]:
        full = np.full(len(counts), fill, dtype=np.result_type(values, np.array(fill)))
        full[able] = values
        return full

    status = spread(found["status"], STATUSES.index("too_few_studies"))
    status[enough & wide] = STATUSES.index("numerical_failure")
    valid = spread(found["status"] != STATUSES.index("numerical_failure"), False)
    layout = Layout(counts, counts - 1, originals >= 0)
    start = spread(np.cumsum(layout.size[able]) - layout.size[able], 0)
    reachable = valid[:, None] & (k <= counts[:, None])
    owner = studies.triplet

    def sections(table: Floats) -> dict[str, Floats]:
        padded = np.append(table, np.nan)

        def at(index: Ints, defined: Any) -> Floats:
            return padded[np.where(defined, index, -1)]

        by_k = (start + layout.by_k)[:, None] + (k - 2) * len(BY_K)
        by_study = start[owner] + layout.by_study + position
        shares = {
            name: at(start + layout.generative + i, valid) for i, name in enumerate(GENERATIVE)
        }
        shares |= {name: at(by_k + i, reachable) for i, name in enumerate(BY_K)}
        shares |= {
            name: at(by_study + i * counts[owner], valid[owner]) for i, name in enumerate(BY_STUDY)
        }
        if original >= 0:
            defined = reachable & (originals >= 0)[:, None]
            shares["cond"] = at((start + layout.cond)[:, None] + k - 2, defined)
        if analysis == "independent":
            pooled = _counting.needs_beta, _counting.needs_beta_new
            return {n: v for n, v in shares.items() if not any(needs(n) for needs in pooled)}
        return shares

    value = sections(found["value"])
    given = np.full(len(counts), np.nan)
    given[owner[studies.study == original]] = value["study_non_null"][studies.study == original]
    status = np.repeat(status[:, None], k.shape[1], axis=1)
    if analysis != "prior":
        status[(status == 0) & studies.is_weak(eps, k)] = STATUSES.index("weak_evidence")
    status[valid[:, None] & ~reachable] = STATUSES.index("k_above_studies")
    return Scores(
        Shares(value, sections(found["mcse"]), spread(found["draws"], 0), given),
        spread(found["rhat"], np.nan),
        np.array(STATUSES, dtype=object)[status],
    )


def _with_stan(
    problems: Problems, eps: Floats, originals: Ints, mcse: float, threads: int
) -> "_core._Scores":
    """What `_core.score` returns, from one Stan fit after another."""
    rows = []
    for triplet, original in enumerate(originals):
        problem = problems.one(triplet)
        fit = sample_until_precise(problem, np.asarray(eps[triplet]), mcse, "stan", threads)
        arrays = {name: np.atleast_3d(values) for name, values in fit.draws.items()}
        ks, wanted = np.arange(2, len(problem.keys) + 1), (max(original, 0), original + 1)
        tables = _counting.count(arrays, eps[triplet], ks, wanted, False, threads)
        rows.append((*tables, [fit.draws["beta"].size], [fit.rhat], [STATUSES.index(fit.status)]))
    value, error, sizes, rhat, status = map(np.concatenate, zip(*rows, strict=True))
    return {"value": value, "mcse": error, "draws": sizes, "rhat": rhat, "status": status}
