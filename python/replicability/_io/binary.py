"""A file that is no text is refused for what it is, since no encoding would help."""

import codecs
import re
from pathlib import Path

from replicability._utils.errors import InputError

SAMPLED_BYTES = 1 << 12
CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]|\x00{4}")
"""UTF-16 has single bytes of 0, but no text has runs of them."""
MOST_CONTROLS = 0.03
"""A tenth of compressed bytes are such characters, and a pasted answer may bring one or two."""
SIGNATURES = {
    (b"$FL2", b"$FL3"): "SPSS data. End its name with .sav",
    (b"<stata_dta>",): "Stata data. End its name with .dta",
    (b"RDX2", b"RDX3", b"X\n\0\0\0"): "R data. End its name with .rds or .RData",
    (b"PAR1",): "a Parquet file. End its name with .parquet",
    (b"PK\3\4",): "a zip archive or a workbook. Unpack it, or end a workbook's name with .xlsx",
    (b"\xd0\xcf\x11\xe0",): "an older Office file. End a workbook's name with .xls",
    (b"\x1f\x8b",): "compressed with gzip. End its name with .gz, or with .rds if R wrote it",
    (b"\x28\xb5\x2f\xfd",): "compressed with Zstandard. End its name with .zst",
    (b"\xfd7zXZ",): "compressed with xz. Unpack it",
    (b"%PDF-",): "a PDF document. Save its table as CSV",
}


def check_is_text(start: bytes, path: Path, encoding: str) -> None:
    """`start` holds the file's first bytes."""
    for signatures, kind in SIGNATURES.items():
        if start.startswith(signatures):
            raise InputError(f"{path} is {kind}.")
    is_wide = codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))
    if is_wide or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return
    if len(CONTROL.findall(start)) > max(MOST_CONTROLS * len(start), 1):
        raise InputError(
            f"{path} is a binary file, not a table of a known kind. Save it as CSV, xlsx, "
            "Parquet, or data of SPSS (.sav), Stata (.dta) or R (.rds)."
        )
