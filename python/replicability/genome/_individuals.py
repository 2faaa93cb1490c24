"""Reads genotypes, phenotypes and covariates into `Matrices`. Dosages count ALT."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from replicability._data.columns import numbers
from replicability._io.streams import Stream
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.types import Ints
from replicability.genome._streamed import File
from replicability.matrices import Matrices

VARIANT_COLUMNS = ["chromosome", "position", "id", "other_allele", "effect_allele"]
AS_TEXT: dict[str, Any] = {"dtype": str, "keep_default_na": False}


@dataclass(frozen=True)
class Genotypes:
    variants: pd.DataFrame
    samples: list[str]
    read: Callable[[Ints], np.ndarray]
    """(variant, sample) for ascending variants, NaN where a call is missing."""


def read_individuals(
    genotypes: File,
    phenotypes: File,
    samples: File,
    *,
    covariates: File | None = None,
    window: int | None = None,
    pairs: File | None = None,
) -> Matrices:
    """Individual data as tensorQTL takes them. Only the variants that are tested are loaded.

    Parameters
    ----------
    genotypes : a PLINK .bed or .pgen, or a VCF or BCF
        A VCF's DS field is used where it has one. Sites with several ALT alleles are not tested.
    phenotypes : a BED file
        Chromosome, start, end and id, and then a column for each sample.
    samples : a table whose first two columns are a sample and its study
    covariates : a table of covariates by samples or the reverse, with names in the first column
    window : int
        Test the variants within this many bases of each phenotype's span.
    pairs : a table whose first two columns are a variant and a phenotype, in place of `window`
    """
    if (window is None) == (pairs is None) or (window is not None and window < 0):
        raise InputError("Give either a cis window, in bases, or a list of pairs.")
    path = Path(genotypes)
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    source = {".bed": _bed, ".pgen": _pgen}.get(path.suffix, _vcf)(path)
    variants = source.variants.astype(str).astype({"position": np.int64})
    variants["chromosome"] = _chromosome(variants["chromosome"])
    parts = variants[["chromosome", "position", *VARIANT_COLUMNS[3:]]].astype(str)
    spelled = "chr" + parts["chromosome"].str.cat(parts.iloc[:, 1:], sep="_")
    variants["id"] = variants["id"].mask(
        (variants["id"] == ".") | variants["id"].duplicated(keep=False), spelled
    )
    variants = variants[~variants["effect_allele"].str.contains(",")]

    bed = _table(phenotypes, 4)
    outcomes = bed.iloc[:, 4:].set_axis(pd.Index(bed.iloc[:, 3]))
    tested = (
        _cis_pairs(variants, bed, window or 0) if pairs is None else _table(pairs, 2).iloc[:, :2]
    )
    tested = tested.set_axis(["variant", "phenotype"], axis=1)[["phenotype", "variant"]]
    used = variants[variants["id"].isin(tested["variant"])]
    check_size(
        len(used) * len(source.samples) / 8,
        "The dosages, in eights,",
        "Take a chromosome at a time.",
    )
    dosages = source.read(used.index.to_numpy())
    listed = _table(samples, 2)
    return Matrices(
        pd.DataFrame(dosages, pd.Index(used["id"]), pd.Index(source.samples), copy=False),
        outcomes,
        listed.iloc[:, 1].replace("", None).set_axis(pd.Index(listed.iloc[:, 0])),
        tested,
        None if covariates is None else _indexed(_table(covariates, 1)),
        variants=used.set_index("id")[["effect_allele", "other_allele"]],
    )


def _indexed(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_index(table.columns[0])


def _table(file: File, labels: int) -> pd.DataFrame:
    return Stream.open(Path(file)).whole(labels)


def _chromosome(names: "pd.Series[Any]") -> "pd.Series[Any]":
    return names.astype(str).str.removeprefix("chr").replace({"23": "X", "24": "Y"})


def _cis_pairs(variants: pd.DataFrame, bed: pd.DataFrame, window: int) -> pd.DataFrame:
    by_chromosome = dict(
        list(variants.sort_values("position", kind="stable").groupby("chromosome"))
    )
    starts, ends = (numbers(bed.iloc[:, column]) for column in (1, 2))
    if (unplaced := np.isnan(starts + ends)).any():
        raise InputError(
            f"Phenotype {bed.iloc[int(unplaced.argmax()), 3]!r} needs a start and an end."
        )
    spans = zip(_chromosome(bed.iloc[:, 0]), starts, ends, strict=True)
    near = []
    for chromosome, start, end in spans:
        own = by_chromosome.get(chromosome, variants[:0])
        # A BED's start counts from 0, and a variant's position from 1.
        bounds = np.clip([start + 1 - window, end + 1 + window], 0, 2**53).astype(np.int64)
        first, last = own["position"].searchsorted(bounds)
        near.append(own["id"].iloc[first:last])
    check_size(20.0 * sum(map(len, near)), "The pairs' fits", "Narrow the window.")
    if not any(map(len, near)):
        raise InputError(
            "No variant lies in any phenotype's window. Check the chromosomes and the build."
        )
    phenotype = bed.iloc[:, 3].repeat(list(map(len, near)))
    return pd.DataFrame({"variant": pd.concat(near).array, "phenotype": phenotype.array})


def _require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ImportError(f"This format needs {module}: install replicability[{extra}].") from None


def _bed(path: Path) -> Genotypes:
    bed = _require("bed_reader", "bed").open_bed(path)
    fields = bed.chromosome, bed.bp_position, bed.sid, bed.allele_2, bed.allele_1
    variants = pd.DataFrame(dict(zip(VARIANT_COLUMNS, fields, strict=True)))
    return Genotypes(variants, list(bed.iid), lambda rows: bed.read(np.s_[:, rows], order="F").T)


def _pgen(path: Path) -> Genotypes:
    pgenlib = _require("pgenlib", "pgen")

    def table(suffix: str) -> pd.DataFrame:
        with path.with_suffix(suffix).open(encoding="utf-8") as file:
            skipped = next((i for i, line in enumerate(file) if not line.startswith("##")), 0)
        found = pd.read_csv(path.with_suffix(suffix), sep=r"\s+", skiprows=skipped, **AS_TEXT)
        return pd.DataFrame(found.rename(columns=lambda name: name.lstrip("#")))

    variants, samples = table(".pvar"), table(".psam")
    if not ({"CHROM", "POS", "ID", "REF", "ALT"} <= set(variants) and "IID" in samples):
        raise InputError(f"The .pvar and .psam of {path} need PLINK 2's header lines.")
    variants = variants[["CHROM", "POS", "ID", "REF", "ALT"]].set_axis(VARIANT_COLUMNS, axis=1)

    def read(rows: Ints) -> np.ndarray:
        dosages = np.empty((len(rows), len(samples)), np.float32)
        pvar = pgenlib.PvarReader(os.fsencode(path.with_suffix(".pvar")))
        with pvar, pgenlib.PgenReader(os.fsencode(path), len(samples), pvar=pvar) as reader:
            reader.read_dosages_list(rows.astype(np.uint32), dosages)
        dosages[dosages == -9] = np.nan
        return dosages

    return Genotypes(variants, list(samples["IID"]), read)


def _vcf(path: Path) -> Genotypes:
    cyvcf2 = _require("cyvcf2", "vcf")

    def records() -> Any:
        return cyvcf2.VCF(str(path), gts012=True, strict_gt=True)

    def read(rows: Ints) -> np.ndarray:
        wanted = dict(zip(rows.tolist(), range(len(rows)), strict=True))
        dosages = np.empty((len(rows), len(samples)), np.float32)
        for number, record in enumerate(records()):
            if number in wanted and "DS" in record.FORMAT:
                dosages[wanted[number]] = record.format("DS")[:, 0]
            elif number in wanted:
                dosages[wanted[number]] = np.where(record.gt_types == 3, np.nan, record.gt_types)
        return dosages

    file = records()
    samples = list(file.samples)
    fields = [(r.CHROM, r.POS, r.ID or ".", r.REF, ",".join(r.ALT)) for r in file]
    return Genotypes(pd.DataFrame(fields, columns=VARIANT_COLUMNS), samples, read)
