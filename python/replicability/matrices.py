"""QTL data in matrices are reduced pair by pair without a long table."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from replicability._data import columns
from replicability._data.account import LEAST_USABLE
from replicability._data.design import Estimand
from replicability._data.individuals import covariate_columns
from replicability._data.reductions import slopes, spread
from replicability._data.sources import Reduced, Roles, Samples, Source, arrange, from_fits
from replicability._data.studies import STATISTICS
from replicability._utils.allow import refuse
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.messages import listing, quoted
from replicability._utils.types import Floats, Ints

__all__ = ["Matrices"]

VALUES_AT_ONCE = 1 << 21
"""Each matrix is converted to floats 16 MB at a time."""
MISSING_CODES = (-9, -127)
"""Genotype readers put these for a missing call."""
DOSAGE_ROUNDING = 0.01
"""A sum of rounded probabilities can pass 0 or 2 by less than this."""
ID_COLUMNS = ("FID", "IID", "SID")
"""PLINK's tables name each sample in these columns."""


@dataclass(frozen=True, eq=False)
class Matrices(Source):
    """`BatchReplicabilityEstimator` takes these genotypes and outcomes in place of X.

    Samples are matched by id, never by position. NaN drops a sample from the pairs that it touches.

    Parameters
    ----------
    genotypes : DataFrame of variants x samples
        Dosages from 0 to 2, of any numeric type.
    outcomes : DataFrame of genes x samples
    study : Series or dict of sample to study
        Only these samples are used.
    pairs : DataFrame with two columns, or list of (variant, gene)
        The triplets. The variants are the first column, unless the second's name starts with
        "variant" or "snp".
    covariates : DataFrame of samples x covariates, or its transpose, optional
    variants : DataFrame indexed by variant, optional
        Columns to carry into the results, such as the alleles.
    """

    genotypes: pd.DataFrame
    outcomes: pd.DataFrame
    study: Any
    pairs: Any
    covariates: pd.DataFrame | None = None
    variants: pd.DataFrame | None = None

    def reduce(self, roles: Roles, threads: int) -> Reduced:
        if roles.covariates is not None or roles.eps is not None:
            raise InputError("Matrices bring their own covariates, and have no eps column.")
        slopes.check_design(roles.design)
        listed, study = len(pd.Series(self.study)), self._present_study(roles.allow)
        tables = self._tables(study.index)
        own = {name: table.columns.get_indexer(study.index) for name, table in tables.items()}
        adjusted = []
        if "covariates" in tables:
            by_sample = tables["covariates"].iloc[:, own["covariates"]].T.infer_objects()
            adjusted = covariate_columns(column for _, column in by_sample.items())

        triplets, variant, gene = self._pairs()
        codes, labels = columns.labels(study)
        entry, layout = arrange(None, codes, triplets, labels)
        samples = Samples(entry.astype(np.uint32), len(labels), adjusted, roles.robust)
        entries = len(triplets) * len(labels)
        check_size(
            entries * (len(STATISTICS) + 1), "The studies' fits", "Test fewer pairs at once."
        )

        def values(chosen: Ints | slice) -> tuple[Floats, Floats, slopes.Pairs]:
            x, x_row = _rows("genotypes", self.genotypes, variant[chosen], own["genotypes"])
            self._check_dosages(x, variant[chosen], study.index, roles.allow)
            y, y_row = _rows("outcomes", self.outcomes, gene[chosen], own["outcomes"])
            return x, y, list(zip(x_row.tolist(), y_row.tolist(), strict=True))

        is_needed = roles.needs_robust
        if is_needed is None:
            is_needed = slopes.needs_robust(
                *values(spread.tested_triplets(triplets)), samples, threads
            )
        fits: dict[str, NDArray[Any]] = {name: np.empty(entries) for name in STATISTICS}
        fits["reason"] = np.empty(entries, dtype=np.uint8)
        step = max(VALUES_AT_ONCE // len(study), 1)
        for start in range(0, len(triplets), step):
            chunk = slice(start, start + step)
            found = slopes.regress(*values(chunk), samples, threads, is_needed)
            for name, column in fits.items():
                column[chunk.start * len(labels) : chunk.stop * len(labels)] = found[name]
        layout["triplet"] = np.repeat(np.arange(len(triplets)), len(labels))
        layout["study"] = np.tile(layout["study"], len(triplets))
        studies = from_fits(fits, layout, roles.robust or is_needed)
        notes = (
            None if self.variants is None else self.variants.reindex(self.genotypes.index[variant])
        )
        dropped = listed * len(triplets) - int(studies.n.sum())
        reduced = Reduced(studies, dropped, notes=notes, estimand=Estimand(needed_robust=is_needed))
        return slopes.under_design(reduced, roles.design)

    def _present_study(self, allow: Collection[str]) -> "pd.Series[Any]":
        """Each sample that every table has is here with its study. A warning names the others."""
        study = pd.Series(self.study, name="study")
        if study.index.has_duplicates:
            raise InputError(
                f"Sample {quoted(study.index[study.index.duplicated()][0])} is listed twice in "
                "study. Studies that share people have correlated errors: analyse each on its own, "
                "and give their estimates as summary data with error_correlation."
            )
        is_present = pd.Series(_present(self._tables(study.index), study.index), study.index)
        shares = is_present.groupby(study, observed=True, sort=False).mean()
        if len(lost := shares.index[shares <= LEAST_USABLE]):
            refuse(
                "sparse-study",
                allow,
                f"Almost no sample of {listing(lost)} is in the genotypes and the other tables, "
                "so the other studies alone would decide what replicates. Check how ids such as "
                f"{listing(study.index[study.isin(lost) & ~is_present], 2)} are spelled, or "
                "remove those samples from the list.",
            )
        return pd.Series(study[is_present])

    def _tables(self, samples: pd.Index) -> dict[str, pd.DataFrame]:
        tables = {"genotypes": self.genotypes, "outcomes": self.outcomes}
        if self.covariates is not None:
            tables["covariates"] = _samples_across(self.covariates, samples)
        return tables

    def _check_dosages(
        self, dosages: Floats, variants: Ints, samples: pd.Index, allow: Collection[str]
    ) -> None:
        least, most = np.fmin.reduce(dosages, axis=None), np.fmax.reduce(dosages, axis=None)
        if not (least < -DOSAGE_ROUNDING or most > 2 + DOSAGE_ROUNDING):
            return
        row, column = np.argwhere(abs(dosages - 1) > 1 + DOSAGE_ROUNDING)[0].tolist()
        variant = self.genotypes.index[int(np.unique(variants)[row])]
        refuse(
            "dosages",
            allow,
            f"genotypes has {dosages[row, column]:g} for {quoted(variant)} in sample "
            f"{quoted(samples[column])}, but a dosage lies between 0 and 2. If that marks a "
            "missing call, make it NaN.",
        )

    def _pairs(self) -> tuple[pd.MultiIndex, Ints, Ints]:
        """Returns the triplets' ids, and their rows in the two matrices."""
        pairs = self.pairs
        if isinstance(pairs, pd.MultiIndex):
            pairs = pairs.to_frame(index=False)
        pairs = columns.as_frame(pairs, "pairs")
        if pairs.shape[1] != 2 or len(pairs) == 0:
            raise InputError(f"pairs needs rows of a variant and a gene, not shape {pairs.shape}.")
        pairs = pairs.rename(columns={0: "variant", 1: "gene"})
        triplets = pd.MultiIndex.from_frame(pairs)
        if triplets.has_duplicates:
            raise InputError(
                f"The pair {quoted(triplets[triplets.duplicated()][0])} is given twice."
            )
        swapped = str(pairs.columns[1]).lower().startswith(("variant", "snp"))
        rows = {}
        for level, name in [(int(swapped), "genotypes"), (int(not swapped), "outcomes")]:
            ids, wanted = getattr(self, name).index, pd.Index(pairs.iloc[:, level])
            require_unique(ids, f"row of {name}")
            rows[name] = ids.get_indexer(wanted)
            if (absent := rows[name] < 0).any():
                raise InputError(
                    f"pairs names {listing(wanted[absent].unique(), 3)}, which the rows of "
                    f"{name} lack. Remove those pairs, or check that the variants come first."
                )
        return triplets, rows["genotypes"], rows["outcomes"]


def require_unique(ids: pd.Index, what: str) -> None:
    if ids.has_duplicates:
        raise InputError(f"{quoted(ids[ids.duplicated()][0])} names more than one {what}.")


def _samples_across(covariates: Any, samples: pd.Index) -> pd.DataFrame:
    table = columns.as_frame(covariates, "covariates")
    if table.columns.isin(samples).sum() <= table.index.isin(samples).sum():
        table = table.T
    if ids := [name for name in table.index if str(name).lstrip("#").upper() in ID_COLUMNS[:2]]:
        raise InputError(
            f"{listing(ids)} name samples, and are no covariates. Index the covariates by IID, and "
            "drop the other ids."
        )
    return table


def _present(tables: dict[str, pd.DataFrame], samples: pd.Index) -> Any:
    """Marks the samples that every table has."""
    present = np.ones(len(samples), dtype=bool)
    for name, table in tables.items():
        if not isinstance(table, pd.DataFrame):
            raise InputError(f"{name} must be a pandas DataFrame whose columns are sample ids.")
        require_unique(table.columns, f"sample of {name}")
        found = table.columns.get_indexer(samples) >= 0
        present &= found
        if not present.any():
            raise InputError(
                f"No sample of study ({listing(samples, 3)}) is in {name} "
                f"({listing(table.columns, 3)}) and the other tables. "
                "Their columns must be sample ids."
            )
        if not found.all():
            warnings.warn(
                f"Samples that {name} lacks are dropped: {listing(samples[~found], 5)}.",
                UserWarning,
                stacklevel=2,
            )
    return present


def _rows(name: str, table: pd.DataFrame, rows: Ints, samples: Ints) -> tuple[Floats, Ints]:
    """Returns the distinct `rows` as floats, and where each of `rows` went."""
    distinct, position = np.unique(rows, return_inverse=True)
    part = table.take(distinct)
    try:
        values = part.to_numpy(na_value=np.nan) if part.isna().any(axis=None) else part.to_numpy()
        values = np.ascontiguousarray(values.take(samples, axis=1), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only: {error}.") from None
    wrong = np.isinf(values)
    if name == "genotypes" and not values.min() >= 0:
        wrong |= np.isin(values, MISSING_CODES)
    if wrong.any():
        row, column = map(int, np.unravel_index(wrong.argmax(), wrong.shape))
        raise InputError(
            f"{name} has {values[row, column]:g} for {quoted(part.index[row])} in sample "
            f"{quoted(table.columns[samples[column]])}. If that marks a missing value, make it NaN."
        )
    return values, position
