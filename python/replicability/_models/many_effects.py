"""A fitted batch scores triplets, and gives the results in the forms that users ask for."""

import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from tqdm import tqdm

from replicability._data.sources import as_list
from replicability._mixture import discovery
from replicability._models import batch_lists, batch_results, gene_list
from replicability._models.base import warn_not_converged
from replicability._models.batch_job import Job
from replicability._models.batch_model import BatchModel
from replicability._models.batch_request import split
from replicability._models.batch_results import Chunk
from replicability._models.batch_scores import Scored, Scorer
from replicability._models.digest import share_table
from replicability._models.shortlist import Shortlist
from replicability._utils.allow import allowed
from replicability._utils.limits import check_size
from replicability._utils.threads import thread_count

ROUGHEST_MCSE = 0.5
"""No probability has a greater error, even from one draw."""


@dataclass(eq=False, repr=False, kw_only=True)
class ManyEffects(BatchModel):
    """This is `BatchReplicabilityEstimator`, which documents it, without scikit-learn."""

    def probabilities(
        self,
        X: Any,
        y: Any = None,
        analysis: str | None = None,
        *,
        eps: Any = None,
        k: ArrayLike | None = None,
    ) -> xr.Dataset:
        """The result holds every probability of these triplets, which need not be the fitted ones.

        Returns
        -------
        xarray.Dataset
            As from `ReplicabilityEstimator.probabilities`, with a `triplet` dimension in order of
            first appearance, and each triplet's `k`, `n_studies`, `draws` and `status`, and `rhat`
            if it has chains. By triplet and study there are also `effect_mean`, `effect_sd`,
            `effect_lower`, `effect_upper` and `lfsr`.
            Where a probability is undefined it is NaN, and `status` says why.
        """
        job, analysis = self._prepare(X, y, eps=eps, k=k), self._analysis(analysis)
        reduced = job.reduced
        chunks = self._chunks(job, [analysis], by_study=True)
        result = batch_results.to_dataset(chunks, reduced.studies, job.request)
        if reduced.notes is not None:
            notes = {name: ("triplet", note.to_numpy()) for name, note in reduced.notes.items()}
            result = result.assign_coords(notes)
        attrs = {"analysis": analysis, "rows_dropped": reduced.rows_dropped}
        # netCDF holds neither a dict nor None.
        attrs["account"] = json.dumps(reduced.account().to_json())
        attrs |= {"unit": reduced.unit} if reduced.unit else {}
        return result.assign_attrs(attrs | reduced.counts)

    def frames(
        self, X: Any, y: Any = None, analyses: Sequence[str] | None = None
    ) -> Iterator[pd.DataFrame]:
        """The rows of `transform` come a chunk at a time, so that they need not fit in memory.

        The columns of each analysis after the first start with its name. By default the analyses
        are the batch's own and the independent one.
        """
        job = self._prepare(X, y)
        yield from map(job.to_frame, self._chunks(job, self._analyses(analyses)))

    def by_study(self, X: Any, y: Any = None) -> pd.DataFrame:
        """The table has each study's effect after shrinkage, in a row for each triplet and study.

        Returns
        -------
        pandas.DataFrame
            The `study`'s own `estimate` and `se`; `effect_mean` and `effect_sd`, with the 95%
            interval from `effect_lower` to `effect_upper`; `lfsr`, the probability that the mean's
            sign is wrong or the effect is zero; the likeliest `class` at eps (positive, negative or
            negligible), and each class's probability.
        """
        return pd.concat(self._long_frames(X, y))

    def sharing(self, X: Any, y: Any = None) -> pd.DataFrame:
        """The table says how far the effects of each study carry over to each other one.

        Returns
        -------
        pandas.DataFrame
            Of the effects that pass eps in the row's study, the expected share that pass it with
            the same sign in the column's, among the triplets that have both. It is NaN where no
            such effect is expected.
        """
        job = self._prepare(X, y)
        job.request.require_one_eps("sharing")
        labels = job.studies.labels
        check_size(2.0 * len(labels) ** 2, "The table of sharing", "Use fewer studies.")
        both, row = np.zeros((2, len(labels), len(labels)))
        for chunk in self._chunks(job.at_one_eps(), [self.analysis_], sharing=True):
            assert chunk.leading.sharing is not None
            both += chunk.leading.sharing.both
            row += chunk.leading.sharing.row
        return share_table(pd.DataFrame(both, labels, labels), pd.DataFrame(row, labels, labels))

    def discoveries(
        self,
        X: Any,
        y: Any = None,
        fdr: float = 0.05,
        *,
        by: Hashable | Sequence[Hashable] = None,
    ) -> pd.DataFrame:
        """The list marks the triplets in which k true effects pass eps in one direction.

        Its expected share of errors is at most `fdr`. With `by`, a column such as "gene", it lists
        the genes that have such a triplet. X must then hold all tested variants of each gene.

        Returns
        -------
        pandas.DataFrame
            For each triplet: `mixture_probability`, its `directional` in the mixture analysis;
            `q_value`, the expected share of errors in the list that ends with it; and whether it
            is a `discovery`. A triplet with fewer than k usable studies has NaN. Several eps each
            have their own list, with a suffix as in `discovery_eps0.1`.

            Genes come best first, and also have a `status`; `log10_bayes_factor`, for any effect
            against none, which ranks ties; their number of `triplets`; their `lead`; and its
            `effect_mean`, `effect_sd` and `lfsr`, each followed by a study's name.
        """
        fdr = discovery.check_fdr(fdr)
        if by is not None:
            job = self._keyed_by(as_list(by), X)._prepare(X, y)
            return self._gene_list(self._shortlist(job, as_list(by)), fdr).table
        job = self._prepare(X, y)
        probabilities = batch_lists.probability_columns(self._for_list(job), job.request)
        return pd.DataFrame(batch_lists.list_columns(probabilities, fdr), job.studies.triplets)

    def mixture_probabilities(self, X: Any, y: Any = None) -> "pd.Series[float]":
        """The result is the part of `discoveries` that depends on no other triplet."""
        job = self._prepare(X, y)
        job.request.require_one_eps("mixture_probabilities")
        ((name, found),) = batch_lists.probability_columns(self._for_list(job), job.request).items()
        return pd.Series(found, job.studies.triplets, name=name)

    def _long_frames(self, X: Any, y: Any) -> Iterator[pd.DataFrame]:
        job = self._prepare(X, y)
        job.request.require_one_eps("The table by study")
        for chunk in self._effects(job.at_one_eps(), self.analysis_):
            yield batch_results.to_long_frame(chunk)

    def _effects(self, job: Job, analysis: str) -> Iterator[Chunk]:
        """These chunks are for the studies' own effects, which the mixture has without draws."""
        least_mcse = ROUGHEST_MCSE if analysis == "mixture" else 0.0
        return self._chunks(job, [analysis], by_study=True, least_mcse=least_mcse)

    def _for_list(self, job: Job, *, sharing: bool = False) -> Iterator[Scored]:
        """A discovery list ranks by the mixture, whatever the batch's analysis."""
        job.request.require_one_k("The discovery list")
        chunks = self._chunks(job, [self._analysis("mixture")], sharing=sharing)
        return (chunk.leading for chunk in chunks)

    def _shortlist(self, job: Job, by: Sequence[Hashable]) -> Shortlist:
        return gene_list.shortlist(job, by, self._mixture(), thread_count(self.n_jobs))

    def _gene_list(self, listed: Shortlist, fdr: float) -> gene_list.GeneList:
        prior, sampler = self._mixture(), self._sampler(self.seed_)
        return gene_list.make(listed, self._fitted(), prior, sampler, fdr, allowed(self.allow))

    def _chunks(
        self,
        job: Job,
        analyses: Sequence[str],
        *,
        by_study: bool = False,
        sharing: bool = False,
        least_mcse: float = 0.0,
        known: Mapping[str, Iterator[Scored]] | None = None,
    ) -> Iterator[Chunk]:
        """The chunks are scored as they are asked for. A warning follows the last, if needed.

        Only the first analysis gives `sharing`. One that is `known` has scored these chunks before.
        A caller that needs less precision than the batch's says so with `least_mcse`.
        """
        sampler, known = self._sampler(self.seed_), known or {}
        sampler = replace(sampler, mcse=max(sampler.mcse, least_mcse))
        if "hierarchical" not in analyses:
            sampler = replace(sampler, engine="native")
        scorers = [
            Scorer(
                analysis=name,
                priors=self._mixture() if name == "mixture" else self.priors_,
                sampler=sampler,
                by_study=by_study,
                sharing=sharing and name == analyses[0],
            )
            for name in analyses
        ]
        total, unsettled = len(job.studies.triplets), 0
        bar = tqdm(total=total, unit="triplet", delay=1, leave=False, disable=not self.verbose)
        with bar:
            for positions in split(job.studies, sampler, job.request):
                studies, request = job.studies.select(positions), job.request.select(positions)
                found = {
                    name: next(known[name]) if name in known else scorer.score(studies, request)
                    for name, scorer in zip(analyses, scorers, strict=True)
                }
                chunk = Chunk(positions=positions, studies=studies, request=request, analyses=found)
                unsettled += chunk.leading.count_unsettled()
                bar.update(len(positions))
                yield chunk
        if unsettled:
            warn_not_converged(
                f"{unsettled:,} of {total:,} triplets have not converged; their status says how. "
                "Check that the priors are in the units of the data.",
                stacklevel=2,
            )
