"""A batch's report is made from these findings, whether it was scored in memory or in parts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from replicability._data.sources import Reduced
from replicability._mixture.sample import LEAST_TRIPLETS
from replicability._models.batch_request import LEAST_K
from replicability._models.digest import Digest
from replicability._models.many_effects import ManyEffects
from replicability._utils.messages import short
from replicability._wording.batch import (
    group_noun,
    hidden_effects_note,
    learned_from,
    selection_caution,
)
from replicability._wording.scale import Scale


@dataclass(frozen=True, kw_only=True)
class Findings:
    batch: ManyEffects
    digest: Digest
    find: Callable[[pd.Index], list[Reduced]]
    """It fetches the data of each of some triplets."""
    counts: Mapping[str, int]
    """They are those that the command prints."""
    measure: str | None
    fdr: float | None
    """It is the rate of the discovery list, if there is one."""
    was_fitted_here: bool
    """The command knows which data the batch was fitted to. A caller's batch may have had any."""

    @property
    def groups(self) -> pd.DataFrame | None:
        return self.digest.genes

    @property
    def scale(self) -> Scale:
        return Scale.of(self.measure)

    @property
    def is_few(self) -> bool:
        return self.digest.total < LEAST_TRIPLETS

    @property
    def noun(self) -> str:
        """Those who have a few effects do not call them triplets."""
        return "effect" if self.is_few else "triplet"

    @property
    def group_noun(self) -> str:
        return group_noun(self.digest.by)

    @property
    def learned_from(self) -> str:
        return learned_from(self.batch, self.noun, was_fitted_here=self.was_fitted_here)

    @property
    def discoveries(self) -> int | None:
        """This many triplets are on the list."""
        return None if self.fdr is None else self.counts.get("discoveries")

    @property
    def rate(self) -> str:
        assert self.fdr is not None
        nominal = "nominal " if selection_caution(self.batch) else ""
        return f"a {nominal}false discovery rate of {100 * self.fdr:g}%"

    @property
    def enough(self) -> str:
        k = self.batch.k
        if k is None:
            return "most of its studies"
        # The report has one k, which "all" gives only for two studies.
        return f"at least {LEAST_K if isinstance(k, str) else np.ravel(k)[0]} of its studies"

    @property
    def warning(self) -> str:
        clear = self.digest.clear
        notes = selection_caution(self.batch)
        if clear.are_hidden:
            notes.insert(0, hidden_effects_note(clear, self.digest.eps, self.scale))
        return " ".join(notes)

    def eps_label(self, step: float) -> str:
        if self.digest.eps is None:
            return (
                f"each {self.noun}'s own" if step == 1 else f"{step:g} times each {self.noun}'s own"
            )
        eps = step * self.digest.eps
        return self.scale.eps_label(eps) if self.scale.is_transformed else short(eps)

    def criterion(self, step: float) -> str:
        beyond = f"beyond eps ({self.eps_label(step)}), in one direction,"
        if self.digest.eps is not None:
            sides = self.scale.sides(step * self.digest.eps)
            beyond = f"{sides['pos']}, or else {sides['neg']},"
        return f"An effect replicates if the true {self.scale.noun} is {beyond} in {self.enough}."
