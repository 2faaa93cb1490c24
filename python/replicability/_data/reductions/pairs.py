"""Rows of one person, or of one matched pair, become a single row of differences."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from replicability._data.reductions.groups import Groups, ratio, sorted_cells
from replicability._data.reductions.regression import Regression
from replicability._utils.types import Floats, Ints


@dataclass(frozen=True)
class Pairs:
    """A pair is the rows of one entry that share an id. Ids may recur in other studies."""

    order: Ints
    """It sorts the rows by pair."""
    groups: Groups

    @classmethod
    def of(cls, rows: Regression, ids: Ints) -> "Pairs":
        return cls(*sorted_cells(rows.entries.codes, ids))

    @property
    def first_rows(self) -> Ints:
        return self.order[self.groups.starts]

    def varies(self, column: Floats | Ints) -> NDArray[np.bool_]:
        return self.groups.varies(column[self.order])

    def means(self, rows: Regression) -> Regression:
        """Without a predictor, a person's rows are averaged."""
        return replace(rows.take(self.first_rows), y=self.groups.mean(rows.y[self.order]))

    def differences(self, rows: Regression) -> Regression:
        """Each column becomes the pair's own slope on x: for two arms, the difference of means.

        The effect is the mean of the outcome's, at no difference in the covariates.
        """
        x = self.groups.centred(rows.x[self.order])
        x_squares = self.groups.sum(x * x)

        def slopes(column: Floats) -> Floats:
            # Counting from the pair's first value leaves exactly 0 where a column does not vary.
            change = column[self.order] - self.groups.to_rows(column[self.first_rows])
            return ratio(self.groups.sum(x * change), x_squares)

        return replace(
            rows.take(self.first_rows),
            y=slopes(rows.y),
            x=np.ones(len(x_squares)),
            covariates=tuple(map(slopes, rows.covariates)),
            has_intercept=False,
        )


def discordant(differences: Regression) -> Regression:
    """The conditional likelihood of a binary outcome is a logistic one of the discordant pairs.

    Its event is that the pair's event fell in the compared arm (Breslow and Day, 1980, chapter 7).
    """
    kept = differences.take(differences.y != 0)
    return replace(kept, y=(kept.y > 0).astype(np.float64))
