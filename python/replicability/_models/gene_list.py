"""The list of genes has a row for each gene of a batch, with its lead variant."""

import re
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from replicability._data.studies import Studies
from replicability._engines.many import Sampler
from replicability._mixture import discovery, genes, scoring, selection
from replicability._mixture.genes import Genes
from replicability._mixture.prior import MixturePrior
from replicability._models.batch_fit import BatchFit
from replicability._models.batch_job import Job
from replicability._models.batch_lists import RANK_DECIMALS
from replicability._models.batch_request import LEAST_K
from replicability._models.eps_ladder import Ladder, Rung
from replicability._models.shortlist import COUNTS, NOTE, Shortlist, only_levels
from replicability._utils.errors import InputError
from replicability._utils.messages import listing, quoted, suggestion
from replicability._utils.types import Floats, Ints

FILES_GENE = {"gene": "phenotype"}
"""Files of association results call their genes phenotypes."""
DEFAULT_FDR = 0.05
RANKING = ["mixture_probability", "log10_bayes_factor"]


def file_beside(out: Path, by: Sequence[Hashable]) -> Path:
    """Unless it is given a name, the list is written beside the triplets' results."""
    columns = re.sub(r"\W+", "_", "_".join(map(str, by)))
    return out.with_name(f"{out.stem}_by_{columns}.csv")


def check(job: Job, by: Sequence[Hashable]) -> list[Hashable]:
    """The result names the levels of the triplets' ids that `by` stands for."""
    job.request.require_single("The list of genes")
    keys = job.studies.triplets.names
    found = [name if name in keys else FILES_GENE.get(str(name), name) for name in by]
    for asked, name in zip(by, found, strict=True):
        if name not in keys:
            raise InputError(
                f"There is no column {quoted(asked)} to list by.{suggestion(asked, keys)} The "
                f"triplets are identified by {listing(keys)}."
            )
    if not found:
        raise InputError("by is empty. Name the column that holds the gene.")
    return [key for key in keys if key in found]


def shortlist(job: Job, by: Sequence[Hashable], prior: MixturePrior, threads: int) -> Shortlist:
    """The job may hold only some of each gene's variants."""
    by, studies = check(job, by), job.studies
    k = job.request.ks(studies).ravel()
    able = studies.counts >= np.maximum(k, LEAST_K)
    scored = studies if able.all() else studies.select(np.flatnonzero(able))
    log_priority = genes.log_bayes_factors(prior, scored, threads)
    details = {
        "eps": job.request.eps.ravel(),
        "k": k,
        "from_rows": studies.from_rows,
        "selected": bool(selection.find_edges(studies)),
    }
    frame = pd.DataFrame(details, studies.triplets)
    return Shortlist.of(by, studies, scoring.spread(log_priority, able), frame, job.reduced.notes)


@dataclass(frozen=True, kw_only=True)
class GeneList:
    table: pd.DataFrame
    """The best gene comes first."""
    has_own_weights: bool
    """Otherwise the genes have the triplets' prior."""
    ladder: Callable[[], Ladder | None]
    """It counts the genes at other values of eps, under the same prior."""


def make(
    listed: Shortlist,
    fit: BatchFit,
    prior: MixturePrior,
    sampler: Sampler,
    fdr: float,
    allow: Collection[str],
) -> GeneList:
    """The shortlist is that of the whole batch."""
    variants, starts = listed.variants, listed.starts
    found, rows = listed.genes()
    if not variants["from_rows"].any():
        found = replace(found, variants=fit.with_correlation(found.variants))
    # Hits say nothing of how common effects are, so the triplets' prior then stands.
    is_selected = variants["selected"].any() and "selected" not in allow
    can_learn = fit.selected_in is None and not is_selected
    own_prior = genes.learn(prior, found, sampler.threads) if can_learn else None
    prior = own_prior or prior

    eps, k = variants["eps"].to_numpy()[rows], variants["k"].to_numpy()[rows]
    evidence = genes.evidence(prior, found, eps, k, sampler)
    triplets, scored = np.add.reduceat(variants[COUNTS].to_numpy(), starts).T
    able, lead = scored > 0, evidence.lead
    probability = scoring.spread(evidence.probability.round(RANK_DECIMALS), able)
    status = np.select(
        [~able, np.isnan(probability)], ["too_few_studies", "numerical_failure"], "ok"
    )
    effects = _effects(prior, found.variants.select(lead), eps[lead], sampler)
    leads = listed.columns(NOTE).iloc[rows[lead]]
    named: dict[Any, Any] = {
        **_within_gene(leads.index, listed.by),
        **{name: leads[name] for name in leads},
    }
    columns: dict[Any, Any] = {
        **discovery.discovery_columns(probability, fdr),
        "status": status,
        "log10_bayes_factor": scoring.spread(evidence.log_bayes_factor, able) / np.log(10),
        "triplets": triplets,
        **{name: _of_able(values, able) for name, values in named.items()},
        **{name: scoring.spread(values, able) for name, values in effects.items()},
    }
    frame = pd.DataFrame(columns, listed.names()[starts])
    return GeneList(
        table=frame.sort_values(RANKING, ascending=False, kind="stable"),
        has_own_weights=own_prior is not None,
        ladder=partial(_ladder, prior, found, eps, k, sampler, evidence.probability),
    )


def _ladder(
    prior: MixturePrior, found: Genes, eps: Floats, k: Ints, sampler: Sampler, chosen: Floats
) -> Ladder | None:
    def rung(probability: Floats) -> Rung:
        return Rung(probability, ~np.isnan(probability))

    def score(positions: Ints, step: float) -> Rung:
        own = np.flatnonzero(np.isin(found.gene, positions))
        some = replace(found.select(own), gene=np.searchsorted(positions, found.gene[own]))
        return rung(genes.evidence(prior, some, step * eps[own], k[own], sampler).probability)

    at_most = np.ones(len(chosen))
    return Ladder.climb(rung(chosen), at_most, score, listed=True) if eps.any() else None


def _effects(
    prior: MixturePrior, leads: Studies, eps: Floats, sampler: Sampler
) -> dict[str, Floats]:
    """Each study has columns such as `effect_mean_CEU`."""
    found = scoring.effects_by_entry(prior, leads, eps, sampler.threads)
    columns: dict[str, Floats] = {}
    for name, field in (("effect_mean", "mean"), ("effect_sd", "sd"), ("lfsr", "lfsr")):
        by_label = dict(zip(leads.labels, leads.by_label(found[field]).T, strict=True))
        columns |= {f"{name}_{label}": by_label[label] for label in sorted(by_label)}
    return columns


def _of_able(values: Any, able: NDArray[np.bool_]) -> Any:
    """A gene that has no lead has missing values."""
    own = pd.Series(np.asarray(values), np.flatnonzero(able))
    return own.array if able.all() else own.convert_dtypes().reindex(range(len(able))).array


def _within_gene(ids: pd.Index, by: Sequence[Hashable]) -> dict[str, Any]:
    """A lead is named by the rest of its id. Several columns are joined, and also given singly."""
    rest = [name for name in ids.names if name not in by]
    own = only_levels(ids, rest) if rest else ids
    if own.nlevels == 1:
        return {"lead": own}
    singly = {f"lead_{name}": own.get_level_values(level) for level, name in enumerate(own.names)}
    return {"lead": own.map(lambda parts: " ".join(map(str, parts))), **singly}


def lead_ids(found: pd.DataFrame, keys: Sequence[Hashable]) -> pd.Index:
    """The result has the whole ids of the leads in a `table` of triplets with these `keys`."""
    genes = found.index.to_frame(index=False)
    columns = [
        genes[key] if key in genes else found.get(f"lead_{key}", found["lead"]) for key in keys
    ]
    ids = pd.MultiIndex.from_arrays([column.to_numpy() for column in columns], names=list(keys))
    return ids if len(keys) > 1 else ids.get_level_values(0)


def counts(found: pd.DataFrame) -> dict[str, int]:
    """A run's summary gives these counts of a `table`."""
    return {"rows": len(found), "discoveries": int(found["discovery"].sum())}
