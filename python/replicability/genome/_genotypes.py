"""Genotype files are read some variants at a time. Dosages count ALT, from 0 to 2."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from replicability._utils.errors import InputError
from replicability._utils.types import Ints

VARIANT_COLUMNS = ["chromosome", "position", "id", "other_allele", "effect_allele"]
AS_TEXT: dict[str, Any] = {"dtype": str, "keep_default_na": False}
UNKNOWN_CALL = 3
NO_ALLELE = -2
"""cyvcf2 pads a haploid call with this."""


@dataclass(frozen=True)
class Genotypes:
    variants: pd.DataFrame
    samples: list[str]
    read: Callable[[Ints], np.ndarray]
    """It gives (variant, sample), with NaN for a missing call. Variants ascend over all calls."""


def open_genotypes(path: Path) -> Genotypes:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    return {".bed": _bed, ".pgen": _pgen}.get(path.suffix, _vcf)(path)


def companions(path: Path) -> list[Path]:
    """PLINK keeps the variants and the samples in files of their own."""
    suffixes = {".bed": (".bim", ".fam"), ".pgen": (".pvar", ".psam")}.get(path.suffix, ())
    return [path.with_suffix(suffix) for suffix in suffixes]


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

    alleles = variants["effect_allele"].str.count(",").to_numpy() + 2
    offsets = np.concatenate([[0], np.cumsum(alleles)]).astype(np.uintp)

    def read(rows: Ints) -> np.ndarray:
        dosages = np.empty((len(rows), len(samples)), np.float32)
        file = os.fsencode(path), len(samples), len(variants)
        with pgenlib.PgenReader(*file, allele_idx_offsets=offsets) as reader:
            reader.read_dosages_list(rows.astype(np.uint32), dosages)
        dosages[dosages == -9] = np.nan
        return dosages

    return Genotypes(variants, list(samples["IID"]), read)


def _vcf(path: Path) -> Genotypes:
    cyvcf2 = _require("cyvcf2", "vcf")

    def records() -> Any:
        return cyvcf2.VCF(str(path), gts012=True, strict_gt=True)

    file, unread = records(), enumerate(records())
    samples = list(file.samples)
    fields = [(r.CHROM, r.POS, r.ID or ".", r.REF, ",".join(r.ALT)) for r in file]

    def read(rows: Ints) -> np.ndarray:
        dosages = np.empty((len(rows), len(samples)), np.float32)
        for place, row in enumerate(rows.tolist()):
            dosages[place] = _dosages(next(record for number, record in unread if number == row))
        return dosages

    return Genotypes(pd.DataFrame(fields, columns=VARIANT_COLUMNS), samples, read)


def _dosages(record: Any) -> np.ndarray:
    """A haploid call counts twice in either field, as in PLINK."""
    if "DS" not in record.FORMAT:
        counts: np.ndarray = np.where(record.gt_types == UNKNOWN_CALL, np.nan, record.gt_types)
        return counts
    stored = record.format("DS")[:, 0]
    # htslib marks a missing integer with one of the two least that there are.
    is_missing = stored.dtype.kind == "i" and stored <= np.iinfo(stored.dtype).min + 1
    dosages: np.ndarray = np.where(is_missing, np.nan, stored)
    if "GT" not in record.FORMAT:
        return dosages
    # The last column is the phase. A lone dot is a missing call of any ploidy.
    calls = record.genotype.array()[:, :-1]
    is_haploid = (calls[:, 1:] == NO_ALLELE).all(axis=1) & (calls[:, 0] >= 0)
    is_doubled_already = (dosages[is_haploid] > 1).any()
    if not is_doubled_already:
        dosages[is_haploid] *= 2
    return dosages
