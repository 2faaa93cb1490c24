"""A digest is what a report needs of a batch. It is small, and the parts of a run add theirs up."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from replicability._data.studies import stable_keys
from replicability._mixture.discovery import check_fdr
from replicability._models.batch_lists import PROBABILITY, RANK_DECIMALS
from replicability._models.clear_effects import ClearEffects
from replicability._models.eps_ladder import STEPS, Ladder
from replicability._models.gene_list import GeneList

MOST_ROWS = 2000
"""A page with this many of the best triplets still opens and sorts at once."""
ALLELE = "effect_allele"
"""Without this note of association files, the sign of an effect would mean nothing."""
PROBABLE = 0.5
"""From this probability on, something is more likely than not."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Digest:
    """`BatchReplicabilityEstimator.digest` sums up all triplets, for the plots and the report.

    Attributes
    ----------
    analysis : str
    eps : float or None
        It is None where the triplets have different ones.
    total : int
        The number of triplets.
    patterns : pandas.DataFrame
        How many triplets are "shared" (`directional`), "specific" and "opposite": `sure`, with
        probability at least 0.95, `probable`, at least 0.5, and `expected`, the probabilities' sum.
    specific_to : pandas.DataFrame
        Of the `sure` and the `probable` specific effects, how many are likeliest in each study.
    top : pandas.DataFrame
        The 2,000 triplets that most probably replicate, best first. Ties go by `z`, the k-th
        strongest z-score in the effect's `direction`. The effect more likely than not passes eps
        in that direction in `n_agreeing` of the `n_studies`.
    top_effects : pandas.DataFrame
        Their `effect_mean` in each study.
    genes : pandas.DataFrame or None
        With `by`, the estimator's `discoveries` by gene.
    """

    analysis: str
    eps: float | None
    total: int
    patterns: pd.DataFrame
    specific_to: pd.DataFrame
    top: pd.DataFrame
    top_effects: pd.DataFrame
    both: pd.DataFrame | None
    row: pd.DataFrame | None
    """These are the sums of `Sharing`. A batch of very many studies has none."""
    ladder: Ladder | None
    """An eps of 0 has no multiples."""
    clear: ClearEffects
    genes: pd.DataFrame | None = None
    genes_have_own_weights: bool = False
    by: Sequence[Hashable] = ()
    """These are the user's words for the genes."""

    def _with_genes(self, found: GeneList, by: Sequence[Hashable]) -> Self:
        """Genes span the parts of a run, so they join its finished digest."""
        return replace(
            self,
            genes=found.table,
            genes_have_own_weights=found.has_own_weights,
            by=by,
            ladder=found.ladder(),
        )

    @property
    def sharing(self) -> pd.DataFrame | None:
        """This is the estimator's `sharing`, or None for over 100 studies."""
        if self.both is None or self.row is None:
            return None
        return share_table(self.both, self.row)

    def over_eps(self, fdr: float = 0.05) -> pd.DataFrame:
        """The table counts the triplets, or any `genes`, that replicate at each `multiple` of eps.

        Returns
        -------
        pandas.DataFrame
            `sure`, those with probability at least 0.95, and in the mixture analysis the
            `discoveries` at the rate `fdr`, to within about 1%. It is empty if eps is 0.
        """
        fdr, index = check_fdr(fdr), pd.Index(STEPS, name="multiple")
        if self.ladder is None:
            return pd.DataFrame({"sure": np.zeros(0, dtype=np.int64)}, index[:0])
        table = pd.DataFrame({"sure": self.ladder.sure}, index)
        if self.analysis == "mixture" or self.genes is not None:
            table["discoveries"] = self.ladder.discoveries(fdr)
        return table

    def __repr__(self) -> str:
        return f"Digest of {self.total:,} triplets, {self.analysis} analysis\n{self.patterns}"

    def __add__(self, other: Self) -> Self:
        """The parts may have different studies."""
        top = pd.concat([self.top, other.top])
        best = best_first(top)[:MOST_ROWS]
        ladders = [ladder for ladder in (self.ladder, other.ladder) if ladder is not None]
        return type(self)(
            analysis=self.analysis,
            eps=self.eps if self.eps == other.eps else None,
            total=self.total + other.total,
            patterns=self.patterns + other.patterns,
            specific_to=_sum(self.specific_to, other.specific_to).astype(np.int64),
            top=top.iloc[best],
            top_effects=pd.concat([self.top_effects, other.top_effects]).iloc[best],
            both=None if self.both is None or other.both is None else _sum(self.both, other.both),
            row=None if self.row is None or other.row is None else _sum(self.row, other.row),
            ladder=sum(ladders[1:], ladders[0]) if ladders else None,
            clear=self.clear + other.clear,
        )

    def _to_json(self) -> str:
        """A label that JSON lacks becomes text, by which `stable_keys` still finds it."""
        plain = {field.name: getattr(self, field.name) for field in fields(self)}
        for name, value in plain.items():
            if isinstance(value, pd.DataFrame):
                plain[name] = value.to_dict("tight")
        plain["ladder"] = self.ladder and {k: v.tolist() for k, v in vars(self.ladder).items()}
        return json.dumps(plain | {"clear": self.clear.to_plain()}, default=str)

    @classmethod
    def _from_json(cls, text: str) -> Self:
        plain: dict[str, Any] = json.loads(text)
        clear, ladder = ClearEffects.from_plain(plain.pop("clear")), plain.pop("ladder")
        for name, value in plain.items():
            if isinstance(value, dict):
                plain[name] = pd.DataFrame.from_dict(value, "tight")
        ladder = ladder and Ladder(**{name: np.array(value) for name, value in ladder.items()})
        return cls(**plain, ladder=ladder, clear=clear)


def share_table(both: pd.DataFrame, row: pd.DataFrame) -> pd.DataFrame:
    """The share is NaN where the row's study is expected to have no effect."""
    share = (both / row.where(row > 0)).clip(upper=1)
    return share.rename_axis(index="study", columns="also_in")


def best_first(top: pd.DataFrame) -> np.ndarray:
    """A discovery list decides the order, if there is one. The ids settle the last ties."""
    probability = top[PROBABILITY if PROBABILITY in top else "directional"]
    by_rank = (
        stable_keys(top.index),
        -top["z"].to_numpy(),
        -probability.to_numpy().round(RANK_DECIMALS),
    )
    return np.lexsort(by_rank)


def _sum(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    index = first.index.union(second.index, sort=False)
    columns = first.columns.union(second.columns, sort=False)
    first, second = (t.reindex(index=index, columns=columns, fill_value=0) for t in (first, second))
    return first + second
