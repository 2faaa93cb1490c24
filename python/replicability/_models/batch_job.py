"""A job is what one call asks of a batch."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from replicability._data.sources import Reduced
from replicability._data.studies import Studies
from replicability._models import batch_results
from replicability._models.batch_request import Request
from replicability._models.batch_results import Chunk
from replicability._utils.types import Ints


@dataclass(frozen=True, kw_only=True)
class Job:
    """A job is the data of one call, ready to be scored."""

    reduced: Reduced
    studies: Studies
    """These are the usable studies, with the correlation of their errors."""
    request: Request

    def at_one_eps(self) -> Self:
        """A list of one threshold becomes that threshold."""
        return replace(self, request=replace(self.request, eps=self.request.eps.ravel()))

    def select(self, triplets: Ints) -> Self:
        """The job is cut down to the triplets at these positions, for scoring alone."""
        studies, request = self.studies.select(triplets), self.request.select(triplets)
        return replace(self, studies=studies, request=request)

    def to_frame(self, chunk: Chunk) -> pd.DataFrame:
        frame = batch_results.to_frame(chunk)
        if self.reduced.notes is None:
            return frame
        notes = self.reduced.notes.iloc[chunk.positions].set_axis(frame.index)
        return pd.concat([notes, frame], axis=1)
