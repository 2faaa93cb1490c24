"""The list of genes has a row for each gene of a batch, with its lead variant."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from replicability._data.studies import Studies
from replicability._engines.many import Sampler
from replicability._mixture import discovery, genes, scoring, selection
from replicability._mixture.prior import MixturePrior
from replicability._models.batch_fit import BatchFit
from replicability._models.batch_job import Job
from replicability._models.batch_request import LEAST_K
from replicability._models.shortlist import COUNTS, NOTE, Shortlist, only_levels
from replicability._utils.errors import InputError
from replicability._utils.messages import listing, quoted, suggestion
from replicability._utils.types import Floats

FILES_GENE = {"gene": "phenotype"}
"""Files of association results call their genes phenotypes."""
RANKING = ["mixture_probability", "log10_bayes_factor"]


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
        "from_rows": studies.has_rows,
        "selected": bool(selection.find_edges(studies)),
    }
    frame = pd.DataFrame(details, studies.triplets)
    return Shortlist.of(by, studies, scoring.spread(log_priority, able), frame, job.reduced.notes)


def table(
    listed: Shortlist,
    fit: BatchFit,
    prior: MixturePrior,
    sampler: Sampler,
    fdr: float,
    allow: Collection[str],
) -> pd.DataFrame:
    """The shortlist is that of the whole batch. The best gene comes first."""
    variants, starts = listed.variants, listed.starts
    found, rows = listed.genes()
    if not variants["from_rows"].any():
        found = replace(found, variants=fit.with_correlation(found.variants))
    # Hits say nothing of how common effects are, so the triplets' prior then stands.
    is_selected = variants["selected"].any() and "selected" not in allow
    if fit.selected_in is None and not is_selected:
        prior = genes.learn(prior, found, sampler.threads) or prior

    eps, k = variants["eps"].to_numpy()[rows], variants["k"].to_numpy()[rows]
    evidence = genes.evidence(prior, found, eps, k, sampler)
    triplets, scored = np.add.reduceat(variants[COUNTS].to_numpy(), starts).T
    able, lead = scored > 0, evidence.lead
    probability = scoring.spread(evidence.probability, able)
    status = np.select(
        [~able, np.isnan(probability)], ["too_few_studies", "numerical_failure"], "ok"
    )
    effects = _effects(prior, found.variants.select(lead), eps[lead], sampler)
    leads = listed.columns(NOTE).iloc[rows[lead]]
    named = {"lead": _within_gene(leads.index, listed.by), **dict(leads.items())}
    columns: dict[Any, Any] = {
        **discovery.discovery_columns(probability, fdr),
        "status": status,
        "log10_bayes_factor": scoring.spread(evidence.log_bayes_factor, able) / np.log(10),
        "triplets": triplets,
        **{name: _of_able(values, able) for name, values in named.items()},
        **{name: scoring.spread(values, able) for name, values in effects.items()},
    }
    frame = pd.DataFrame(columns, listed.names()[starts])
    return frame.sort_values(RANKING, ascending=False, kind="stable")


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


def _within_gene(ids: pd.Index, by: Sequence[Hashable]) -> NDArray[Any]:
    """A lead is named by the rest of its id. Several columns are joined as text."""
    rest = [name for name in ids.names if name not in by]
    own = only_levels(ids, rest) if rest else ids
    return (own if own.nlevels == 1 else own.map(lambda id: " ".join(map(str, id)))).to_numpy()
