"""Genotypes, phenotypes and covariates are read from their files, whole or window by window."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from replicability._data.account import Account
from replicability._data.design import Design, Estimand
from replicability._data.reductions import slopes
from replicability._data.sources import Reduced, Roles, arrange, from_fits
from replicability._data.studies import RARE, REASONS, STATISTICS
from replicability._io.streams import Dialect, Stream
from replicability._utils.errors import InputError
from replicability._utils.forks import check_polars
from replicability._utils.limits import check_size
from replicability._utils.types import Ints
from replicability.genome import _design as design
from replicability.genome._genotypes import Genotypes, companions, open_genotypes
from replicability.genome._streamed import File, Streamed, check_min_maf
from replicability.matrices import Matrices, require_unique

DOSAGES_AT_ONCE = 1 << 23
ALLELES = ["effect_allele", "other_allele"]


@dataclass(frozen=True)
class _Tests:
    """All that the tests need is here, but for the dosages."""

    source: Genotypes
    variants: pd.DataFrame
    """Each testable variant has its `row` in the file and its alleles, under its name."""
    outcomes: pd.DataFrame
    study: "pd.Series[str]"
    covariates: pd.DataFrame | None
    pairs: design.Windows | design.Listed

    def matrices(self, variants: Ints) -> tuple[Matrices, Ints]:
        """These variants' pairs come with the numbers that order them among all pairs."""
        variant, phenotype, number = self.pairs.pairs(variants)
        order, used = np.argsort(number), self.variants.iloc[variants]
        dosages = self.source.read(used["row"].to_numpy())
        pairs = {
            "phenotype": self.outcomes.index[phenotype[order]],
            "variant": self.variants.index[variant[order]],
        }
        matrices = Matrices(
            pd.DataFrame(dosages, used.index, pd.Index(self.source.samples), copy=False),
            self.outcomes,
            self.study,
            pd.DataFrame(pairs),
            self.covariates,
            variants=used[ALLELES],
        )
        return matrices, number[order]


@dataclass(frozen=True)
class GenotypeFiles(Streamed):
    """Individual data as tensorQTL takes them. Only some variants are in memory at a time.

    Parameters
    ----------
    genotypes : a PLINK .bed or .pgen, or a VCF or BCF
        A VCF's DS field is used where it has one. Sites with several ALT alleles are not tested.
    phenotypes : a BED file
        Chromosome, start, end and id, and then a column for each sample.
    samples : a table whose first two columns are a sample and its study
    covariates : a table of covariates by samples or the reverse, with names in the first column
        This table and the last need no header, and may start with PLINK's FID and IID.
    window : int
        Test the variants within this many bases of each phenotype's span.
    pairs : a table whose first two columns are a variant and a phenotype, in place of `window`
    min_maf : float
        A study is left out of a triplet if its minor allele is rarer than this.
    decimal : {".", ","}, optional
        Needed only where a text file leaves it in doubt.
    encoding : str
    """

    genotypes: File
    phenotypes: File
    samples: File
    _: KW_ONLY
    covariates: File | None = None
    window: int | None = None
    pairs: File | None = None
    min_maf: float = 0.0
    decimal: str | None = None
    encoding: str = "utf-8"

    def paths(self) -> list[Path]:
        files = self.genotypes, self.phenotypes, self.samples, self.covariates, self.pairs
        return [*(Path(file) for file in files if file), *companions(Path(self.genotypes))]

    def description(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("window", "min_maf", "decimal", "encoding")}

    def key(self, roles: Roles) -> Sequence[str]:
        return ["number"]

    def expected_rows(self) -> int:
        tests = self._tests()
        return len(tests.pairs) * tests.study.nunique()

    def reduce(self, roles: Roles, threads: int) -> Reduced:
        tests, counts = self._tests(), Counter[str]()
        fits = len(tests.pairs) * tests.study.nunique() * (len(STATISTICS) + 1)
        check_size(fits, "The studies' fits", "Narrow the window, or score in parts (--stream).")
        # Texts that repeat take a quarter of the memory as codes.
        coded = pl.col("phenotype", "study", *ALLELES).cast(pl.Categorical)
        batches = self._fits(tests, roles, counts, threads)
        rows = pl.concat(batch.with_columns(coded) for batch in batches)
        return replace(self.reduce_rows(rows, roles, threads), counts=dict(+counts))

    def batches(
        self, roles: Roles, counts: Counter[str], account: Account, threads: int
    ) -> Iterator[pl.DataFrame]:
        return self._fits(self._tests(), roles, counts, threads)

    def _fits(
        self, tests: _Tests, roles: Roles, counts: Counter[str], threads: int
    ) -> Iterator[pl.DataFrame]:
        """A row is one study's regression for one pair."""
        check_min_maf(self.min_maf)
        slopes.check_design(roles.design)
        # The design is applied to these fits once they are gathered.
        roles = replace(roles, design=Design())
        several = len(tests.source.variants) - len(tests.variants)
        counts["sites with several ALT alleles, not tested"] += several
        listed, tested = len(tests.study), tests.pairs.variants()
        step = max(DOSAGES_AT_ONCE // len(tests.source.samples), 1)
        for start in range(0, len(tested), step):
            matrices, number = tests.matrices(tested[start : start + step])
            # Absent samples are reported once.
            tests = replace(tests, study=matrices._present_study(roles.allow))
            reduced = replace(matrices, study=tests.study).reduce(roles, threads)
            # The first variants choose the kind of error for all.
            roles = replace(roles, needs_robust=reduced.estimand.needed_robust)
            studies = reduced.studies
            assert reduced.notes is not None
            triplets = pl.from_pandas(matrices.pairs).hstack(pl.from_pandas(reduced.notes))
            is_rare = np.minimum(studies.mean_x, 2 - studies.mean_x) / 2 < self.min_maf
            is_rare &= (studies.reason == 0) & (self.min_maf > 0)
            yield triplets.with_columns(number=number)[studies.triplet].with_columns(
                study=pl.Series(studies.labels.astype(str)).gather(studies.study),
                reason=np.where(is_rare, np.uint8(REASONS.index(RARE)), studies.reason),
                listed=listed,
                needed_robust=reduced.estimand.needed_robust,
                **{name: getattr(studies, name) for name in STATISTICS},
            )

    def reduce_rows(self, rows: pl.DataFrame, roles: Roles, threads: int) -> Reduced:
        _, first, triplet = np.unique(rows["number"], return_index=True, return_inverse=True)
        names = rows.select("phenotype", "variant", *ALLELES)[first].cast(pl.String).to_pandas()
        notes = names.set_index(["phenotype", "variant"])
        labels = rows["study"].unique().cast(pl.String).sort()
        study = rows["study"].cast(pl.Enum(labels)).to_physical().to_numpy().astype(np.int64)
        entry, layout = arrange(triplet, study, notes.index, pd.Index(labels, name="study"))
        order = np.argsort(entry)
        fits = {name: rows[name].to_numpy()[order] for name in (*STATISTICS, "reason")}
        dropped = rows["listed"][0] * len(notes) - int(fits["n"].sum())
        estimand = Estimand(needed_robust=rows["needed_robust"][0])
        studies = from_fits(fits, layout, roles.robust or estimand.needed_robust)
        reduced = Reduced(studies, dropped, notes=notes, estimand=estimand)
        return slopes.under_design(reduced, roles.design)

    def _tests(self) -> _Tests:
        check_polars()
        if (self.window is None) == (self.pairs is None) or (self.window or 0) < 0:
            raise InputError("Give either a cis window, in bases, or a list of pairs.")
        dialect = Dialect(self.decimal, self.encoding)
        source = open_genotypes(Path(self.genotypes))
        bed = Stream.open(Path(self.phenotypes), dialect).whole(4)
        outcomes = bed.iloc[:, 4:].set_axis(pd.Index(bed.iloc[:, 3]))
        require_unique(outcomes.index, "phenotype")

        variants = source.variants.astype(str)
        variants = variants[~variants["effect_allele"].str.contains(",")]
        variant_places, phenotype_places = design.places(variants, bed)
        names = _names(variants, variant_places["chromosome"])
        pairs: design.Windows | design.Listed
        if self.pairs is None:
            pairs = design.cis_windows(variant_places, phenotype_places, self.window or 0)
        else:
            pairs = design.listed_pairs(Path(self.pairs), dialect, names, outcomes.index)
        require_unique(names[pairs.variants()], "variant")
        samples, covariates = {*source.samples, *outcomes}, None
        if self.covariates:
            covariates = design.read_covariates(Path(self.covariates), dialect, samples)
        return _Tests(
            source=source,
            variants=variants[ALLELES].assign(row=variants.index).set_axis(names),
            outcomes=outcomes,
            study=design.read_studies(Path(self.samples), dialect, samples),
            covariates=covariates,
            pairs=pairs,
        )


def _names(variants: pd.DataFrame, chromosome: pl.Series) -> pd.Index:
    """A variant without an id of its own is called by its place and alleles."""
    own = pl.from_pandas(variants).with_columns(chromosome)
    spelled = pl.format("chr{}_{}_{}_{}", "chromosome", "position", *reversed(ALLELES))
    lacks_id = (pl.col("id") == ".") | pl.col("id").is_duplicated()
    names = own.select(id=pl.when(lacks_id).then(spelled).otherwise("id"))
    index: pd.Index = pd.Index(names["id"].to_pandas())
    return index


def read_individuals(
    genotypes: File,
    phenotypes: File,
    samples: File,
    *,
    covariates: File | None = None,
    window: int | None = None,
    pairs: File | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Matrices:
    """The files of `GenotypeFiles` become `Matrices`, with all tested variants in memory."""
    tests = GenotypeFiles(
        genotypes,
        phenotypes,
        samples,
        covariates=covariates,
        window=window,
        pairs=pairs,
        decimal=decimal,
        encoding=encoding,
    )._tests()
    check_size(20.0 * len(tests.pairs), "The pairs' fits", "Narrow the window.")
    tested = tests.pairs.variants()
    check_size(
        len(tested) * len(tests.source.samples) / 8,
        "The dosages, in eights,",
        "Use GenotypeFiles, which reads some at a time.",
    )
    return tests.matrices(tested)[0]
