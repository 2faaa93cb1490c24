"""Ids that are read by their patterns give what the regular expression gives for each."""

import random
import re

import polars as pl
import pytest
from replicability.genome._variant_ids import ID, take_apart

CHROMOSOMES = {"chr1": "1", "01": "1", "Chr22": "22", "X": "X", "M": "MT", "PAR1": "PAR"}
PIECES = (
    [*CHROMOSOMES, "rs7", "AX", "123", "é", ""],
    ["_", ":", "-", "/"],
    ["0", "007", "12345", str(2**63 - 1), str(2**63), "-5", "5x", ""],
    ["", "_A_G", ":a:gt", "-C>T", ":<DEL>/*", ":SNP", "_A", ":I:D", "_é"],
    ["", "", "_b38", "_b37", "_9"],
)


@pytest.mark.parametrize("size", [1, 10, 5000])
def test_patterns_equal_each_id_on_its_own(size):
    choose = random.Random(size).choice
    ids = [None, *("".join(map(choose, PIECES)) for _ in range(size))]
    expected, builds = [], set()
    for name in ids:
        if (found := re.match(ID, name or "")) is None:
            expected.append((None,) * 4)
            continue
        alleles = (allele and allele.upper() for allele in found.group("ref", "alt"))
        position = int(found["position"]) if int(found["position"]) < 2**63 else None
        expected.append((CHROMOSOMES[found["chromosome"]], position, *alleles))
        builds |= {found["build"]} - {None}
    spelled = take_apart(pl.Series(["2_9_A_C_b36", *ids])[1:])
    parts = spelled.parts.select("id_chromosome", "id_position", "id_ref", "id_alt")
    assert (parts.rows(), spelled.builds) == (expected, builds)


@pytest.mark.parametrize("size", [0, 3])
def test_rows_without_ids_spell_nothing(size):
    spelled = take_apart(pl.Series([None] * size, dtype=pl.String))
    assert (spelled.parts.rows(), spelled.builds) == ([(None,) * 4] * size, set())
