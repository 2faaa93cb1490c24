"""Reads the data frames that R's `saveRDS` and `save` write. No R code is run."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replicability._io.delimited import Block
from replicability._io.header import Header, only_fitting
from replicability._io.stored import one_block
from replicability._utils.errors import InputError
from replicability._utils.messages import listing

SUFFIXES = (".rds", ".rda", ".rdata")
NUMBERS = ("LGL", "INT", "REAL")
"""These are R's own names of its types."""


@dataclass(frozen=True)
class RFrame:
    path: Path
    encoding: str
    names: Sequence[str]
    vectors: Sequence[Any]
    """Each column is a parsed R object."""
    rows: int

    @classmethod
    def open(cls, path: Path, wanted: Sequence[str], chosen: str | None, encoding: str) -> Self:
        """Of several data frames, the one that is `chosen` or that has the columns is taken."""
        top = _parse(path)
        objects = _pairs(top) if _kind(top) == "LIST" else {path.stem: top}
        frames = {
            name: cls._of(path, encoding, one)
            for name, one in objects.items()
            if "data.frame" in _attribute(one, "class", encoding)
        }
        if not frames:
            raise InputError(f"{path} holds no data frame. Save one, as with as.data.frame.")
        if chosen is not None and chosen not in frames:
            raise InputError(f"{path} has no data frame {chosen!r}, only {listing(frames)}.")
        found = {
            name: (Header(0, frame.names), frame.rows)
            for name, frame in frames.items()
            if chosen in (None, name)
        }
        return frames[only_fitting(found, wanted, path, "data frames")]

    @classmethod
    def _of(cls, path: Path, encoding: str, frame: Any) -> Self:
        names, vectors = list(_attribute(frame, "names", encoding)), list(frame.value)
        row_names = _pairs(frame.attributes)["row.names"]
        rows = len(row_names.value)
        if _kind(row_names) == "STR":
            names, vectors = ["", *names], [row_names, *vectors]
        elif np.ma.is_masked(row_names.value):
            # Rows that are only numbered are stored as NA and their count.
            rows = abs(int(row_names.value[1]))
        return cls(path, encoding, [name or "" for name in names], vectors, rows)

    def value_labels(self, position: int) -> Mapping[Any, str]:
        """haven and foreign keep value labels as a vector of codes with names."""
        attributes = _pairs(self.vectors[position].attributes)
        labels = attributes.get("labels") or attributes.get("value.labels")
        if labels is None or "levels" in attributes:
            return {}
        names = _attribute(labels, "names", self.encoding)
        return dict(zip(_values(labels, self.encoding), names, strict=False))

    def blocks(self, wanted: Sequence[int]) -> Iterator[Block]:
        return one_block({position: self._column(position) for position in wanted})

    def _column(self, position: int) -> Any:
        vector = self.vectors[position]
        if _kind(vector) not in (*NUMBERS, "STR") or len(vector.value) != self.rows:
            raise InputError(
                f"Column {self.names[position]!r} of {self.path} has no single number or text "
                "in each row. Make it a plain vector."
            )

        def attribute(name: str) -> list[Any]:
            return _attribute(vector, name, self.encoding)

        if _kind(vector) == "STR":
            texts, declared = _values(vector, self.encoding), set(attribute("na_values"))
            return pa.array([None if text in declared else text for text in texts], pa.string())
        values, is_missing = np.ma.getdata(vector.value), np.ma.getmaskarray(vector.value)
        values = values.astype(values.dtype.newbyteorder("="))
        if "factor" in attribute("class"):
            levels = pa.array(attribute("levels"), pa.string())
            # A level may itself be NA, which a dictionary cannot hold.
            texts = levels.take(pa.array(values - 1, mask=is_missing))
            present = levels.filter(pc.is_in(levels, texts)).drop_null()
            return pa.DictionaryArray.from_arrays(pc.index_in(texts, present), present)
        if "integer64" in attribute("class"):
            values = values.view(np.int64)
            is_missing = values == np.iinfo(np.int64).min
        is_missing = is_missing | np.isin(values, attribute("na_values"))
        if bounds := attribute("na_range"):
            is_missing |= (values >= bounds[0]) & (values <= bounds[1])
        return pa.array(values, mask=is_missing | (values != values))


def _parse(path: Path) -> Any:
    from rdata.parser import parse_data

    data = path.read_bytes()
    try:
        with warnings.catch_warnings():
            # It warns of a name that ends otherwise than the content suggests, which does no harm.
            warnings.simplefilter("ignore")
            return parse_data(data).object
    # The parser has no error of its own: damage surfaces as whatever it breaks first.
    except Exception:
        raise InputError(
            f"{path} cannot be read as R data. Check that the file is whole, or save the data "
            "frame alone with saveRDS or write.csv."
        ) from None


def _kind(item: Any) -> str:
    return str(item.info.type.name)


def _pairs(item: Any) -> dict[str, Any]:
    """R keeps attributes, and the objects of a workspace, in a linked list of tagged values."""
    found = {}
    while item is not None and _kind(item) == "LIST":
        symbol, (value, item) = item.tag, item.value
        if symbol is not None:
            name = (symbol.referenced_object or symbol).value.value
            found[name.decode(errors="replace")] = value
    return found


def _values(vector: Any, encoding: str) -> list[Any]:
    """A text is in the file's `encoding` unless it is marked as Latin-1 or UTF-8."""
    if _kind(vector) in NUMBERS:
        return list(vector.value.tolist())
    if _kind(vector) != "STR":
        return []
    marks = {4: "latin-1", 8: "utf-8"}
    return [
        None if text.value is None else text.value.decode(marks.get(text.info.gp & 12, encoding))
        for text in vector.value
    ]


def _attribute(item: Any, name: str, encoding: str) -> list[Any]:
    found = _pairs(item.attributes).get(name)
    return [] if found is None else _values(found, encoding)
