"""Files that a batch takes in place of X, and that can be streamed."""

import os
import re
import warnings
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import polars as pl
from scipy import special

from replicability._data.sources import Reduced, Roles, Source, arrange, as_list, from_estimates
from replicability._data.tables import reduce_table
from replicability._io.header import Header, position
from replicability._io.streams import Stream
from replicability._utils.errors import InputError
from replicability._utils.forks import check_polars
from replicability._utils.limits import check_rows
from replicability._utils.messages import listing
from replicability.genome import _alleles as alleles
from replicability.genome._formats import NUMERIC_ROLES, recognise

File: TypeAlias = str | os.PathLike[str]
MASHR_MISSING_SE = 1e6


class Streamed(Source):
    """Rows come in batches, in any order. Any set of whole triplets can be reduced."""

    @abstractmethod
    def paths(self) -> list[Path]: ...

    @abstractmethod
    def description(self) -> dict[str, object]:
        """With the contents of `paths`, it decides the result."""

    @abstractmethod
    def key(self, roles: Roles) -> Sequence[str]:
        """The columns that identify a triplet."""

    @abstractmethod
    def batches(self, roles: Roles, counts: Counter[str]) -> Iterator[pl.DataFrame]: ...

    @abstractmethod
    def reduce_rows(self, rows: pl.DataFrame, roles: Roles, threads: int) -> Reduced: ...

    def expected_rows(self) -> int:
        return sum(Stream.open(path).rows for path in self.paths())

    def reduce(self, roles: Roles, threads: int) -> Reduced:
        check_polars()
        check_rows(self.expected_rows(), listing(map(str, self.paths())))
        counts: Counter[str] = Counter()
        rows = [batch for batch in self.batches(roles, counts) if len(batch)]
        if not rows:
            raise InputError(
                f"No rows are left of {listing(map(str, self.paths()))}: {dict(counts)}."
            )
        reduced = self.reduce_rows(pl.concat(rows), roles, threads)
        return replace(reduced, counts=dict(+(counts + Counter(reduced.counts))))


def _summary_only(roles: Roles) -> None:
    if roles.covariates or roles.robust or roles.eps is not None:
        raise InputError(
            "These files hold estimates: covariates, robust and an eps column do not apply."
        )


def _reduced(rows: pl.DataFrame, triplets: pd.Index, labels: Sequence[str]) -> Reduced:
    """`rows` has one for each study of each triplet, both as codes."""
    triplet, study = (rows[name].to_numpy().astype(np.int64) for name in ("triplet", "study"))
    entry, layout = arrange(triplet, study, triplets, pd.Index(labels, name="study"))
    order = np.argsort(entry, kind="stable")
    studies = from_estimates(
        rows["estimate"].to_numpy()[order], rows["se"].to_numpy()[order], layout
    )
    return Reduced(studies, int(np.count_nonzero(studies.reason)))


@dataclass(frozen=True)
class StudyFiles(Streamed):
    """Each study's association results, joined on phenotype and variant with the alleles aligned.

    The formats are recognised by their columns: tensorQTL, GTEx, eQTL Catalogue, GWAS-SSF, PLINK 2,
    REGENIE and METAL. The order of the files changes nothing.

    Parameters
    ----------
    files : dict of study to a file, or to a list of files
    min_maf : float
        A study's row is left out if its minor allele is rarer than this.
    phenotype : str, optional
        Names the phenotype of files that have no such column, to join them to files that do.
    strip_versions : bool
        ENSG00000227232.5 becomes ENSG00000227232.
    """

    files: Mapping[str, File | Sequence[File]]
    _: KW_ONLY
    min_maf: float = 0.0
    phenotype: str | None = None
    strip_versions: bool = False

    def _files(self) -> list[tuple[str, Path]]:
        pairs = (
            (str(label), Path(str(f))) for label, own in self.files.items() for f in as_list(own)
        )
        return sorted(set(pairs))

    def _labels(self) -> list[str]:
        return sorted({label for label, _ in self._files()})

    def paths(self) -> list[Path]:
        return [path for _, path in self._files()]

    def description(self) -> dict[str, object]:
        notes = [_sidecar(path) for path in self.paths()]
        return vars(self) | {"files": [label for label, _ in self._files()], "sidecars": notes}

    def key(self, roles: Roles) -> Sequence[str]:
        return alleles.KEY[:2]

    def batches(self, roles: Roles, counts: Counter[str]) -> Iterator[pl.DataFrame]:
        _summary_only(roles)
        if not 0 <= self.min_maf < 0.5:
            raise InputError(f"min_maf must be at least 0 and below 0.5, not {self.min_maf!r}.")
        if len({path.resolve() for path in self.paths()}) < len(self.paths()):
            raise InputError("One file is given for two studies, and would replicate itself.")
        streams = [Stream.open(path) for path in self.paths()]
        layouts = [recognise(stream.header, stream.path) for stream in streams]
        if len({"trait" in columns for _, columns in layouts}) > 1 and self.phenotype is None:
            raise InputError(
                "Only some files name their phenotypes. Name that of the rest with --phenotype."
            )
        builds: dict[str, Path] = {}
        for (label, path), stream, (kind, columns) in zip(
            self._files(), streams, layouts, strict=True
        ):
            self._check_columns(stream, columns)
            stated, shift = _sidecar(path)
            numbers = [name for role, name in columns.items() if role in NUMERIC_ROLES]
            for batch in stream.batches([n for n in columns.values() if n not in numbers], numbers):
                rows = self._with_trait(batch.select(**columns))
                _check_scale(rows, path)
                rows, seen = alleles.standardise(rows, self.min_maf, shift, counts)
                builds = dict.fromkeys(filter(None, {*seen, stated, kind.build}), path) | builds
                if len(builds) > 1:
                    named = " and ".join(
                        f"build {build} in {where}" for build, where in builds.items()
                    )
                    raise InputError(
                        f"Found {named}. Lift the files over to one genome build first."
                    )
                yield rows.with_columns(study=pl.lit(self._labels().index(label), pl.UInt16))

    def _check_columns(self, stream: Stream, columns: dict[str, str]) -> None:
        if self.min_maf > 0 and "frequency" not in columns:
            raise InputError(f"{stream.path} has no allele frequencies, so --min-maf cannot apply.")
        if {"pval_nominal_threshold", "pval_beta"} & set(stream.header):
            warnings.warn(
                f"{stream.path} holds selected rows, whose effects are inflated. Use all tested "
                "pairs.",
                UserWarning,
                stacklevel=2,
            )

    def _with_trait(self, rows: pl.DataFrame) -> pl.DataFrame:
        trait = pl.col("trait") if "trait" in rows else pl.lit(self.phenotype or "")
        return rows.with_columns(
            trait=trait.str.replace(r"\.\d+(_PAR_Y)?$", "${1}") if self.strip_versions else trait
        )

    def reduce_rows(self, rows: pl.DataFrame, roles: Roles, threads: int) -> Reduced:
        counts: Counter[str] = Counter()
        entries, found = alleles.join(rows, self._labels(), counts)
        notes = found.to_pandas()
        notes = notes.set_index(["phenotype", "variant"] if found["phenotype"][0] else "variant")
        reduced = _reduced(entries, notes.index, self._labels())
        counts["triplets in one study only"] += int((reduced.studies.counts == 1).sum())
        return replace(
            reduced, notes=notes.drop(columns="phenotype", errors="ignore"), counts=dict(counts)
        )


def _sidecar(path: Path) -> tuple[str | None, int]:
    """The build that GWAS-SSF's metadata state, and what makes positions count from 1."""
    meta = path.with_name(path.name + "-meta.yaml")
    text = meta.read_text(encoding="utf-8") if meta.is_file() else ""
    build = re.search(r"^genome_assembly:\W*(?:GRCh|NCBI)(\d+)", text, re.MULTILINE)
    return build[1] if build else None, int(
        bool(re.search(r"^coordinate_system:\W*0", text, re.MULTILINE))
    )


def _check_scale(rows: pl.DataFrame, path: Path) -> None:
    """GWAS-SSF does not say whether a ratio's error is on the log scale; the p-values do."""
    if "estimate" in rows or not {"ratio", "p"} <= set(rows.columns):
        return
    telling = rows.filter(
        pl.col("p").is_between(1e-300, 0.5), pl.col("se") > 0, pl.col("ratio").log().abs() > 0.05
    )
    log_ratio, se, p = (
        column.to_numpy() for column in (telling["ratio"].log(), telling["se"], telling["p"])
    )
    misfit = np.log(abs(log_ratio) / se / -special.ndtri(p / 2))
    if len(misfit) >= 5 and np.median(abs(misfit + log_ratio)) < np.median(abs(misfit)) / 3:
        raise InputError(
            f"The p-values of {path} show that its errors are those of the ratio, not of its "
            "log. Divide them by the ratio."
        )


@dataclass(frozen=True)
class WideFiles(Streamed):
    """Two matrices with a row for each triplet, and a column for each study.

    The first column holds the triplets' ids. mashr's mark of a missing cell, 0 with an error of
    1e6, is read as missing. With `variance`, the second matrix holds variances.
    """

    estimates: File
    se: File
    _: KW_ONLY
    variance: bool = False

    def paths(self) -> list[Path]:
        return [Path(self.estimates), Path(self.se)]

    def description(self) -> dict[str, object]:
        return {"variance": self.variance}

    def key(self, roles: Roles) -> Sequence[str]:
        return ["id"]

    def _labels(self) -> list[str]:
        labels, others = (sorted(Stream.open(path).header[1:]) for path in self.paths())
        if labels != others or len(set(labels)) < max(len(labels), 2):
            raise InputError(
                "Both matrices need the same two or more studies, once each, not "
                f"{listing(labels)} and {listing(others)}."
            )
        return labels

    def expected_rows(self) -> int:
        return super().expected_rows() * len(self._labels())

    def batches(self, roles: Roles, counts: Counter[str]) -> Iterator[pl.DataFrame]:
        _summary_only(roles)
        labels = self._labels()
        for name, path in zip(("estimate", "se"), self.paths(), strict=True):
            stream = Stream.open(path)
            for batch in stream.batches(stream.header[:1], labels):
                cells = [
                    batch.select(id=pl.nth(0), study=pl.lit(i, pl.UInt16), value=pl.nth(i + 1))
                    for i in range(len(labels))
                ]
                yield pl.concat(cells).with_columns(is_se=name == "se")

    def reduce_rows(self, rows: pl.DataFrame, roles: Roles, threads: int) -> Reduced:
        estimates, se = (
            rows.filter(pl.col("is_se") == flag).sort("id", "study") for flag in (False, True)
        )
        for part, other, path in zip((estimates, se), (se, estimates), self.paths(), strict=True):
            ids = part.filter(pl.col("study") == 0)["id"]
            if len(odd := ids.filter(ids.is_duplicated() | ~ids.is_in(other["id"].implode()))):
                raise InputError(
                    f"Row {odd[0]!r} of {path} must stand exactly once in each matrix."
                )
        error = se["value"].fill_nan(None)
        if len(wrong := se.filter((error <= 0) | estimates["value"].is_infinite())):
            raise InputError(
                f"Row {wrong['id'][0]!r} has an infinite estimate or an error that is not "
                "positive. Make it NA."
            )
        error = error.sqrt() if self.variance else error
        absent = error.is_infinite() | ((estimates["value"] == 0) & (error == MASHR_MISSING_SE))
        entries = estimates.select(
            "study",
            triplet=pl.col("id").rle_id(),
            se=error,
            estimate=pl.when(~absent).then("value"),
        )
        return _reduced(
            entries,
            pd.Index(estimates["id"].unique(maintain_order=True), name="triplet"),
            self._labels(),
        )


@dataclass(frozen=True)
class LongFile(Streamed):
    """A long table in a Parquet or plain delimited file, with the estimator's columns."""

    path: File

    def paths(self) -> list[Path]:
        return [Path(self.path)]

    def description(self) -> dict[str, object]:
        return {}

    def key(self, roles: Roles) -> Sequence[str]:
        return list(map(str, roles.triplet))

    def batches(self, roles: Roles, counts: Counter[str]) -> Iterator[pl.DataFrame]:
        stream = Stream.open(Path(self.path))
        measured = [roles.outcome, roles.se or roles.variance or roles.predictor, roles.eps]
        if roles.outcome is None:
            raise InputError("Name the file's column of outcomes or estimates with outcome=.")
        texts, numbers = (
            {
                str(name): stream.header[position(str(name), Header(1, stream.header), stream.path)]
                for name in names
                if name is not None
            }
            for names in ([*roles.triplet, roles.study], [*measured, *as_list(roles.covariates)])
        )
        for batch in stream.batches(list(texts.values()), list(numbers.values())):
            counts["rows read"] += len(batch)
            labels = {
                name: pl.col(own).str.strip_chars().replace("", None) for name, own in texts.items()
            }
            yield batch.select(**labels, **numbers)

    def reduce_rows(self, rows: pl.DataFrame, roles: Roles, threads: int) -> Reduced:
        return reduce_table(rows.sort(self.key(roles), maintain_order=True), None, roles, threads)
