"""Each study's association results are read and joined."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy import special

from replicability._data.sources import Reduced, Roles, as_list
from replicability._io.streams import Stream
from replicability._utils.errors import InputError
from replicability.genome import _alleles as alleles
from replicability.genome._formats import NUMERIC_ROLES, recognise
from replicability.genome._streamed import File, Streamed, reduce_entries, summary_only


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
        summary_only(roles)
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
        reduced = reduce_entries(entries, notes.index, self._labels())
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
