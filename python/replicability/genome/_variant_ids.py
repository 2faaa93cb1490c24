"""An id such as chr1_5_A_G_b38 or 1:5:A:G spells its variant's site, alleles and build."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from replicability import _core
from replicability.genome._chromosomes import spelled_alike

_CHROMOSOME = r"(?:[Cc]hr)?(?:[0-9]{1,2}|[XYZW]|MT?|XY|PAR[12])"
_ALLELE = r"[ACGTNacgtn*]+|<[^>]+>"
ID = (
    rf"^(?P<chromosome>{_CHROMOSOME})[_:-](?P<position>[0-9]+)"
    rf"(?:[_:-](?P<ref>{_ALLELE})[_:/>-](?P<alt>{_ALLELE})|:(?:SNP|INDEL))?"
    r"(?:_b(?P<build>[0-9]+))?$"
)
c = pl.col


@dataclass(frozen=True)
class Spelled:
    parts: pl.DataFrame
    """Each id has an `id_chromosome`, `id_position`, `id_ref` and `id_alt`, which may be null."""
    builds: set[str]


def spells_position(ids: pl.Series) -> pl.Series:
    return ids.str.contains(ID).fill_null(False)


def take_apart(ids: pl.Series) -> Spelled:
    """With 0 for its position an id is one of a few patterns, and each of those is read once."""
    texts = ids.fill_null("").to_arrow().cast(pa.large_string())
    _, offsets, text = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    split = _core.split_ids(np.frombuffer(text, np.uint8), bounds)
    patterns = pl.Series(split["patterns"]).str.extract_groups(ID).struct.unnest()
    parts = patterns.select(
        id_chromosome=spelled_alike(patterns["chromosome"]),
        id_ref=c("ref").str.to_uppercase(),
        id_alt=c("alt").str.to_uppercase(),
    )[split["pattern"]]
    position = pl.Series(split["position"])
    has_position = parts["id_chromosome"].is_not_null() & (position >= 0)
    parts = parts.with_columns(id_position=pl.when(has_position).then(position))
    return Spelled(parts, set(patterns["build"].drop_nulls()))
