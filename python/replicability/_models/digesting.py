"""A digest is gathered from the chunks as they are scored. Few triplets are then scored again."""

from dataclasses import replace

import numpy as np
import pandas as pd

from replicability._data.studies import Studies
from replicability._engines import evidence
from replicability._mixture.sample import MOST_STUDIES
from replicability._models.batch_job import Job
from replicability._models.batch_lists import PROBABILITY, RANK_DECIMALS
from replicability._models.batch_results import Chunk
from replicability._models.clear_effects import ClearEffects
from replicability._models.digest import ALLELE, MOST_ROWS, PROBABLE, Digest, best_first
from replicability._models.eps_ladder import Ladder, Rung
from replicability._models.many_effects import ManyEffects
from replicability._utils.messages import SURE
from replicability._utils.types import Floats, Ints

PATTERNS = {"shared": "directional", "specific": "specific", "opposite": "opposite"}
KEPT = (*PATTERNS.values(), "pos", "neg")


class Digester:
    """It keeps a few numbers for each triplet of a job with one eps and one k."""

    def __init__(self, batch: ManyEffects, job: Job, analysis: str) -> None:
        job.request.require_single("A batch's digest or report")
        # Stan would take days over the other values of eps, and its audit is in the rows.
        self.batch, self.job, self.analysis = batch._on_native(), job.at_one_eps(), analysis
        # The keys are made once here, and every later selection inherits them.
        total, labels = len(job.studies.keys), len(job.studies.labels)
        self.found = {name: np.full(total, np.nan) for name in KEPT}
        self.is_ok = np.zeros(total, dtype=bool)
        self.several_effects = np.ones(total)
        self.wants_sharing = labels <= MOST_STUDIES
        self.both, self.row = np.zeros((2, labels, labels) if self.wants_sharing else (2, 0, 0))

    def add(self, chunk: Chunk) -> None:
        scored = chunk.leading
        for name, values in self.found.items():
            values[chunk.positions] = scored.probabilities[name].values.ravel()
        self.is_ok[chunk.positions] = scored.status.values.ravel() == "ok"
        self.several_effects[chunk.positions] = scored.several_effects
        if scored.sharing is not None:
            self.both += scored.sharing.both
            self.row += scored.sharing.row

    def finish(self, listed_by: Floats | None, clear: ClearEffects, *, with_ladder: bool) -> Digest:
        """`listed_by` is the mixture's probability, if there is a discovery list."""
        studies, eps = self.job.studies, self.job.request.eps
        both, row = (
            pd.DataFrame(sums, studies.labels, studies.labels) if self.wants_sharing else None
            for sums in (self.both, self.row)
        )
        chosen = Rung(self.found["directional"], self.is_ok)
        ladder = None
        if with_ladder and eps.any():
            listed = self.analysis == "mixture"
            ladder = Ladder.climb(chosen, self.several_effects, self._rung, listed=listed)
        top, top_effects = self._top(listed_by)
        return Digest(
            analysis=self.analysis,
            eps=float(eps[0]) if np.ptp(eps) == 0 else None,
            total=len(studies.triplets),
            patterns=self._patterns(),
            specific_to=self._specific_to(),
            top=top,
            top_effects=top_effects,
            both=both,
            row=row,
            ladder=ladder,
            clear=clear,
        )

    def _patterns(self) -> pd.DataFrame:
        rows = {
            pattern: {
                "sure": int(np.sum(self.is_ok & (self.found[name] >= SURE))),
                "probable": int(np.sum(self.is_ok & (self.found[name] >= PROBABLE))),
                "expected": float(np.nansum(self.found[name])),
            }
            for pattern, name in PATTERNS.items()
        }
        return pd.DataFrame.from_dict(rows, "index").rename_axis("pattern")

    def _specific_to(self) -> pd.DataFrame:
        specific, labels = self.found["specific"], self.job.studies.labels
        chosen = np.flatnonzero(self.is_ok & (specific >= PROBABLE))
        passes = self._by_study(chosen, "study_non_null")["study_non_null"]
        where = np.nan_to_num(passes).argmax(axis=1)
        counts = {
            "sure": np.bincount(where[specific[chosen] >= SURE], minlength=len(labels)),
            "probable": np.bincount(where, minlength=len(labels)),
        }
        return pd.DataFrame(counts, labels.rename("study"))

    def _top(self, listed_by: Floats | None) -> tuple[pd.DataFrame, pd.DataFrame]:
        ranked = np.nan_to_num(
            self.found["directional"] if listed_by is None else listed_by, nan=-1
        )
        ranked = ranked.round(RANK_DECIMALS)
        least = np.sort(ranked)[-MOST_ROWS:].min()
        chosen = np.flatnonzero(ranked >= least)
        job = self.job.select(chosen)
        direction = np.where(self.found["neg"][chosen] > self.found["pos"][chosen], -1, 1)
        k = job.request.ks(job.studies).ravel()
        columns = {name: self.found[name][chosen] for name in PATTERNS.values()}
        columns |= {} if listed_by is None else {PROBABILITY: listed_by[chosen]}
        columns |= {"direction": direction, "z": _kth_z(job.studies, direction, k)}
        columns |= {"is_ok": self.is_ok[chosen], "n_studies": job.studies.counts}
        if (notes := self.job.reduced.notes) is not None and ALLELE in notes:
            columns[ALLELE] = notes[ALLELE].to_numpy()[chosen]
        top = pd.DataFrame(columns, job.studies.triplets)

        best = best_first(top)[:MOST_ROWS]
        own = self._by_study(chosen[best], "effect_mean", "study_pos", "study_neg")
        agrees = np.where(direction[best, None] > 0, own["study_pos"], own["study_neg"])
        top = top.iloc[best].assign(n_agreeing=(agrees >= PROBABLE).sum(axis=1))
        if isinstance(top.index, pd.MultiIndex):
            # Otherwise every pass over these few ids goes through all of the batch's.
            top.index = top.index.remove_unused_levels()
        return top, pd.DataFrame(own["effect_mean"], top.index, job.studies.labels)

    def _by_study(self, positions: Ints, *names: str) -> dict[str, Floats]:
        """Each result is (triplet, label)."""
        shape = len(positions), len(self.job.studies.labels)
        found = {name: np.full(shape, np.nan) for name in names}
        if len(positions):
            job = self.job.select(positions)
            for chunk in self.batch._effects(job, self.analysis):
                for name, values in found.items():
                    values[chunk.positions] = chunk.leading.probabilities[name].values
        return found

    def _rung(self, positions: Ints, step: float) -> Rung:
        job = self.job.select(positions)
        job = replace(job, request=replace(job.request, eps=step * job.request.eps))
        directional, is_ok = np.empty(len(positions)), np.empty(len(positions), dtype=bool)
        for chunk in self.batch._chunks(job, [self.analysis]):
            directional[chunk.positions] = chunk.leading.probabilities["directional"].values.ravel()
            is_ok[chunk.positions] = chunk.leading.status.values.ravel() == "ok"
        return Rung(directional, is_ok)


def _kth_z(studies: Studies, direction: Ints, k: Ints) -> Floats:
    """Replication is as strong as the weakest of the k studies that it needs."""
    z = direction[studies.triplet] * evidence.z_scores(studies)
    descending = z[np.lexsort((-z, studies.triplet))]
    found, has_k = np.full(len(k), np.nan), k <= studies.counts
    found[has_k] = descending[(studies.starts[:-1] + k - 1)[has_k]]
    return found
