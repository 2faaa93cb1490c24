"""One pass over a batch's triplets gives their rows, the counts of a summary, and the digest."""

from collections import Counter, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from replicability._data.sources import Reduced
from replicability._models.batch_lists import PROBABILITY, probability_columns
from replicability._models.batch_results import Chunk, tally, with_list
from replicability._models.batch_scores import Scored
from replicability._models.clear_effects import ClearEffects
from replicability._models.digest import Digest
from replicability._models.digesting import Digester
from replicability._models.many_effects import ManyEffects
from replicability._utils.types import Floats


class Pass:
    """No analysis is scored twice, though the discovery list needs the mixture before any row."""

    def __init__(
        self,
        batch: ManyEffects,
        reduced: Reduced,
        analyses: Sequence[str] | None,
        *,
        digested: bool = False,
    ) -> None:
        self.batch, self.job = batch, batch._prepare(reduced, None)
        self.analyses = batch._analyses(analyses)
        self.counts = Counter[str]()
        """They are complete once every frame has been taken."""
        self._digester = Digester(batch, self.job, self.analyses[0]) if digested else None
        self._sharing = self._digester is not None and self._digester.wants_sharing
        self._mixture: list[Scored] | None = None
        self._listed_by: Floats | None = None

    def mixture_probabilities(self) -> dict[str, Floats]:
        """These are the columns of the discovery list that depend on no other triplet."""
        sharing = self._sharing and self.analyses[0] == "mixture"
        scored = list(self.batch._for_list(self.job, sharing=sharing))
        # Stan takes the triplets one by one, so its chunks are not those of the mixture.
        if "mixture" in self.analyses and self.batch.engine != "stan":
            self._mixture = scored
        columns = probability_columns(scored, self.job.request)
        self._listed_by = columns.get(PROBABILITY)
        return columns

    def frames(self, listed: Mapping[str, Any]) -> Iterator[pd.DataFrame]:
        """The columns that are `listed`, with a value for every triplet, follow the headline."""
        for chunk in self._chunks():
            frame = self.job.to_frame(chunk)
            if listed:
                own = {name: values[chunk.positions] for name, values in listed.items()}
                frame = with_list(frame, own)
            self.counts.update(tally(frame))
            yield frame

    @cached_property
    def clear_effects(self) -> ClearEffects:
        """Of several eps, the least counts."""
        studies, eps = self.job.studies, self.job.request.eps
        return ClearEffects.of(studies, eps.reshape(len(eps), -1).min(axis=1))

    def digest(self, *, with_ladder: bool = True) -> Digest:
        """The pass was made `digested`. If no frames were taken, the triplets are scored now.

        A digest that is to get genes needs no ladder of its triplets.
        """
        assert self._digester is not None
        if not self.counts:
            deque(self.frames({}), maxlen=0)
        return self._digester.finish(self._listed_by, self.clear_effects, with_ladder=with_ladder)

    def digest_by(self, by: Sequence[Hashable], fdr: float) -> Digest:
        """The digest has the list by gene, unless `by` is empty."""
        if not by:
            return self.digest()
        genes = self.batch._gene_list(self.batch._shortlist(self.job, by), fdr)
        return self.digest(with_ladder=False)._with_genes(genes, by)

    def _chunks(self) -> Iterator[Chunk]:
        known = {} if self._mixture is None else {"mixture": iter(self._mixture)}
        self._mixture = None
        for chunk in self.batch._chunks(
            self.job, self.analyses, sharing=self._sharing, known=known
        ):
            if self._digester is not None:
                self._digester.add(chunk)
            yield chunk
