"""Value labels name studies and arms. A column that is measured keeps its numbers."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from replicability._io.cells import as_text


def named(codes: Any, labels: Mapping[Any, str]) -> Any:
    """The levels are in the order of their codes, and two codes never become one level."""
    present = _present(codes)
    own = present.to_pylist()
    names = [" ".join(labels.get(code, "").split()) or as_text(code) for code in own]
    uses = Counter(map(str.casefold, names))
    names = [
        name if uses[name.casefold()] == 1 else f"{name} ({as_text(code)})"
        for name, code in zip(names, own, strict=True)
    ]
    return pa.DictionaryArray.from_arrays(pc.index_in(codes, present), pa.array(names, pa.string()))


def are_arms(codes: Any, labels: Mapping[Any, str]) -> bool:
    """There are two codes, and both have names that cannot be taken for other numbers."""
    names = pd.Series([labels.get(code) for code in _present(codes).to_pylist()], dtype=object)
    is_number = pd.to_numeric(names, errors="coerce").notna()
    return bool(len(names) == 2 and names.notna().all() and not is_number.any())


def note(name: str, codes: Any, labels: Mapping[Any, str]) -> str | None:
    """The ends show a scale that runs backwards, or an undeclared code for no answer."""
    present = _present(codes).to_pylist()
    if not any(code in labels for code in present):
        return None
    first, last = (
        as_text(code) + (f" ({labels[code]!r})" if code in labels else "")
        for code in (present[0], present[-1])
    )
    return f"Column {name!r} has value labels, and is read as its codes, from {first} to {last}."


def _present(codes: Any) -> Any:
    """In a text column of SPSS or Stata, a missing value is empty."""
    present = pc.unique(codes).drop_null().sort()
    return pa.array([code for code in present.to_pylist() if code != ""], present.type)
