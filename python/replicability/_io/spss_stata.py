"""Reads the data files of SPSS and Stata, with ReadStat."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from replicability._io.delimited import Block
from replicability._io.stored import one_block
from replicability._utils.errors import InputError
from replicability._utils.limits import check_rows

PROGRAMS = {".sav": "SPSS", ".zsav": "SPSS", ".dta": "Stata"}


@dataclass(frozen=True)
class ReadStatFile:
    path: Path
    encoding: str | None
    """None takes the file's word for it."""
    names: Sequence[str]
    rows: int
    labels: Mapping[str, Mapping[Any, str]]

    @classmethod
    def open(cls, path: Path, encoding: str | None) -> Self:
        _, about = _read(path, encoding, metadataonly=True)
        names, rows = about.column_names, about.number_rows or 0
        return cls(path, encoding, names, rows, about.variable_value_labels)

    def value_labels(self, position: int) -> Mapping[Any, str]:
        return self.labels.get(self.names[position], {})

    def blocks(self, wanted: Sequence[int]) -> Iterator[Block]:
        check_rows(self.rows, self.path)
        # By default, SPSS's declared missing values and Stata's .a to .z come as missing.
        table, _ = _read(self.path, self.encoding, usecols=[self.names[i] for i in wanted])
        return one_block({i: pa.array(table[self.names[i]], from_pandas=True) for i in wanted})


def _read(path: Path, encoding: str | None, **options: Any) -> tuple[Any, Any]:
    import pyreadstat

    program = PROGRAMS[path.suffix.lower()]
    read = pyreadstat.read_sav if program == "SPSS" else pyreadstat.read_dta
    try:
        table, about = read(str(path), encoding=encoding, **options)
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        OverflowError,
        UnicodeError,
    ) as error:
        raise InputError(
            f"{path} cannot be read as {program} data: {error}. Check that the file is whole, "
            f"or save it again from {program}."
        ) from None
    return table, about
