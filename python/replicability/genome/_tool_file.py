"""One file of a tool's results is read into rows that can be joined."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from replicability._data.error_columns import check_name
from replicability._data.intervals import check_intervals
from replicability._data.studies import RARE
from replicability._io.streams import Stream, as_polars
from replicability._utils.errors import InputError
from replicability.genome import _alleles as alleles
from replicability.genome import _estimates as estimates
from replicability.genome._alleles import UNKNOWN, UNPLACED
from replicability.genome._estimates import Unit
from replicability.genome._formats import NUMERIC_ROLES, Quirk
from replicability.genome._join_guards import VERSION
from replicability.genome._layouts import HOW_TO_NAME, Layout
from replicability.genome._variant_ids import spells_position, take_apart

MARGINAL_TESTS = ["ADD", "ADD-CONDTL"]
"""In an interaction run, REGENIE gives the second name to the test without the interaction."""
JOINT_TERMS = r"^ADDx|^DOMDEV$"
"""Beside these terms, PLINK's ADD is the effect where they are 0."""
OTHER_TESTS = "covariates or other tests"
GENE_HEADING = re.compile("gene|feature|probe|protein|transcript|pheno", re.IGNORECASE)
DENSE = 4
"""Row numbers reach at most this many times the rows that are left after a filter."""
NAME_THE_ERROR = f"name the se, or else z, p or log_p, with {HOW_TO_NAME}."
UNNAMED = "without a variant or a phenotype"
c = pl.col


@dataclass(frozen=True)
class Reading:
    """All files of a run are read under these settings."""

    min_maf: float
    phenotype: str | None
    strip_versions: bool
    by_name: bool
    """Variants are joined by their rsIDs, since some file has no positions."""
    unit: Unit
    allow: Collection[str]


@dataclass(frozen=True)
class Batch:
    """Some of a file's rows are ready to be joined."""

    file: "ToolFile"
    rows: pl.DataFrame
    dropped: Counter[str]
    builds: set[str]


@dataclass(frozen=True)
class ToolFile:
    study: str
    number: int
    """It is the study's position among all studies."""
    stream: Stream
    layout: Layout

    @property
    def has_variants(self) -> bool:
        return bool({"id", "rsid", "position"} & set(self.layout.columns))

    def lacks_positions(self) -> bool:
        """Its ids may spell them, which its first rows show."""
        columns = self.layout.columns
        if "position" in columns or not self.has_variants:
            return False
        first = next(self.stream.batches([columns.get("id") or columns["rsid"]], []), None)
        return first is not None and 2 * spells_position(first.to_series()).sum() < len(first)

    def jobs(self, reading: Reading) -> Iterator[Callable[[], Batch]]:
        """The file is read in order. Each job prepares one batch, on any thread."""
        path, columns = self.stream.path, dict(self.layout.columns)
        if reading.min_maf > 0 and not {"frequency", "maf"} & set(columns):
            raise InputError(f"{path} has no allele frequencies, so --min-maf cannot apply.")
        if "se" in columns:
            check_name(columns["se"], "se", reading.allow, f"In {path}, {NAME_THE_ERROR}")
        if reading.unit is not Unit.STANDARDIZED:
            columns.pop("n", None)
        numbers = [name for role, name in columns.items() if role in NUMERIC_ROLES]
        texts = [name for role, name in columns.items() if role not in NUMERIC_ROLES]
        build, shift = sidecar(path)
        for number, batch in enumerate(self.stream.read(texts, numbers)):
            values = {name: self.stream.labels(batch, name) for name in texts}
            values |= {name: self.stream.floats(batch, name) for name in numbers}
            rows = as_polars({role: values[name] for role, name in columns.items()})
            if number == 0:
                # Later batches of a file that is sorted by p have only small logs.
                estimates.check_log_p(rows, path, columns)
            yield partial(self._prepare, rows, reading, build, shift)

    def _prepare(
        self, rows: pl.DataFrame, reading: Reading, build: str | None, shift: int
    ) -> Batch:
        dropped = Counter[str]()
        if self.layout.n is not None:
            rows = rows.with_columns(n=self.layout.n)
        estimates.check_ranges(rows, self.stream.path, self.layout.columns)
        rows = self._wanted(rows, reading, dropped)
        self._check_numbers(rows, reading)
        if Quirk.SMALL_SAMPLE_TESTS in self.layout.quirks and "estimate" in rows:
            rows = estimates.without_small_sample_tests(rows)
        rows = estimates.with_estimates(rows, reading.unit).with_columns(id=alleles.ids(rows))
        spelled = take_apart(rows["id"])
        builds = set(filter(None, (build, self.layout.build, *spelled.builds)))
        rows = self._named(rows.hstack(spelled.parts), reading, shift)
        is_named = c("chromosome").is_not_null() & c("trait").is_not_null()
        rows = alleles.oriented(_keep(rows, is_named, UNNAMED, dropped))
        rows = rows.with_columns(study=pl.lit(self.number, pl.UInt16))
        return Batch(self, rows, dropped, builds)

    def _wanted(self, rows: pl.DataFrame, reading: Reading, dropped: Counter[str]) -> pl.DataFrame:
        if "test" in rows:
            tests = rows["test"].unique()
            if len(joint := tests.filter(tests.str.contains(JOINT_TERMS))):
                raise InputError(
                    f"{self.stream.path} has rows for {joint.min()!r}, so its ADD rows are not the "
                    "variants' marginal effects. Rerun PLINK without `interaction` or `genotypic`."
                )
            rows = _keep(rows, c("test").is_in(MARGINAL_TESTS), OTHER_TESTS, dropped)
        if reading.min_maf > 0:
            frequency = c("frequency" if "frequency" in rows else "maf")
            is_rare = pl.min_horizontal(frequency, 1 - frequency) < reading.min_maf
            rows = _keep(rows, ~is_rare.fill_null(False), RARE, dropped)
        return rows

    def _check_numbers(self, rows: pl.DataFrame, reading: Reading) -> None:
        path = self.stream.path
        estimates.check_scale(rows, path)
        if Quirk.MAY_BE_SHRUNKEN in self.layout.quirks:
            estimates.check_shrunken(rows, path, reading.allow)
        if Quirk.MAY_BE_THRESHOLDED in self.layout.quirks:
            estimates.check_thresholded(rows, path, reading.allow)
        if "lower" in rows and "upper" in rows:
            for is_ratio, ends in estimates.used_intervals(rows):
                estimate, lower, upper = (column.to_numpy() for column in ends)
                check_intervals(
                    estimate, lower, upper, reading.allow, lambda _: f"in {path}", log=is_ratio
                )

    def _named(self, rows: pl.DataFrame, reading: Reading, shift: int) -> pl.DataFrame:
        trait = pl.lit(reading.phenotype or UNKNOWN)
        if "phenotype" in rows:
            trait = c("phenotype").replace(["", "."], None)
        if reading.strip_versions:
            trait = trait.str.replace(VERSION, "${1}")
        rows = alleles.with_site(rows.with_columns(trait=trait), shift, reading.by_name)
        if self.has_variants:
            return rows
        self._check_gene_names(rows["trait"])
        return rows.with_columns(chromosome=pl.lit(UNKNOWN), position=pl.lit(UNPLACED, pl.Int64))

    def _check_gene_names(self, names: pl.Series) -> None:
        """Row numbers would join genes by their ranks. Entrez ids are numbers, but far apart."""
        if GENE_HEADING.search(self.layout.columns["phenotype"]):
            return
        numbers = names.cast(pl.Int64, strict=False).to_numpy()
        if len(numbers) > 2 and (numbers <= DENSE * len(numbers)).all():
            raise InputError(
                f"The rows of {self.stream.path} are numbered, not named. Name the column of "
                f"genes as the phenotype, with {HOW_TO_NAME}. If the numbers are the genes' ids, "
                "head their column gene_id."
            )


def _keep(
    rows: pl.DataFrame, wanted: pl.Expr, otherwise: str, dropped: Counter[str]
) -> pl.DataFrame:
    kept = rows.filter(wanted)
    dropped[otherwise] += len(rows) - len(kept)
    return kept


def sidecar(path: Path) -> tuple[str | None, int]:
    """GWAS-SSF's metadata state the build, and whether 1 must be added to each position."""
    meta = path.with_name(path.name + "-meta.yaml")
    text = meta.read_text(encoding="utf-8") if meta.is_file() else ""
    build = re.search(r"^genome_assembly:\W*(?:GRCh|NCBI)(\d+)", text, re.MULTILINE)
    counts_from_0 = re.search(r"^coordinate_system:\W*0", text, re.MULTILINE)
    return build[1] if build else None, int(bool(counts_from_0))
