"""A fitted estimator is saved as a netCDF file. Loading runs no code from the file.

Each Dataset is a group. Everything else is JSON in the root's `state`, where a value that JSON
lacks is an object with a `type`.
"""

import datetime
import json
import os
import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from replicability._core import __version__
from replicability._io.marks import MARK
from replicability._io.output import atomic, check_replaceable
from replicability._utils.errors import InputError
from replicability.empirical_bayes import EmpiricalBayes
from replicability.priors import Priors
from replicability.thresholds import Correlation, FractionOfBaseline, Ratio, StandardizedEffect

SUFFIXES = (".nc",)
FORMAT_VERSION = 2
"""Version 1 differs in a batch's mixture, which `BatchFit.from_saved` migrates."""
_RULES = Correlation, FractionOfBaseline, Ratio, StandardizedEffect
_RECORDS = {c.__name__: c for c in (Priors, EmpiricalBayes, *_RULES)}

_NETCDF = threading.Lock()
"""The netCDF library crashes if two threads are in it, and xarray locks only part of each call."""
if hasattr(os, "register_at_fork"):
    # A child must not inherit the lock from a thread that it does not have.
    os.register_at_fork(
        before=_NETCDF.acquire, after_in_parent=_NETCDF.release, after_in_child=_NETCDF.release
    )


@dataclass(frozen=True)
class Contents:
    settings: dict[str, Any]
    """The settings are the constructor's arguments."""
    fitted: dict[str, Any]
    """Each name ends in an underscore."""


def write(path: Path, kind: str, contents: Contents) -> None:
    check_replaceable(path)
    settings, fitted = contents.settings, contents.fitted
    groups = {name: value for name, value in fitted.items() if isinstance(value, xr.Dataset)}
    plain = {name: value for name, value in fitted.items() if name not in groups}
    labels = {
        name: group.indexes["study"] for name, group in groups.items() if "study" in group.dims
    }
    state = json.dumps(encode({"settings": settings, "fitted": plain, "labels": labels}))
    attrs = {MARK: FORMAT_VERSION, "estimator": kind, "version": __version__}
    root = xr.Dataset({"state": ("byte", np.frombuffer(state.encode(), np.uint8))}, attrs=attrs)
    nodes = {"/": root} | {
        f"/{name.rstrip('_')}": group.assign_coords(study=list(map(str, labels[name])))
        if name in labels
        else group
        for name, group in groups.items()
    }
    checksums = {
        key: {name: {"fletcher32": True} for name in node.data_vars} for key, node in nodes.items()
    }
    with atomic(path) as draft, _NETCDF:
        xr.DataTree.from_dict(nodes).to_netcdf(draft, engine="netcdf4", encoding=checksums)


def read(path: Path, kind: str) -> Contents:
    """The file must hold an estimator of this `kind`."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        with _NETCDF, xr.open_datatree(path, engine="netcdf4") as tree:
            tree.load()
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{path} is truncated, damaged or not netCDF ({error}). Restore it, or fit again."
        ) from None
    if MARK not in tree.attrs or "state" not in tree:
        raise InputError(f"{path} is not a saved estimator.")
    if tree.attrs[MARK] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {tree.attrs[MARK]}, from a newer release; this one reads "
            f"up to {FORMAT_VERSION}. Upgrade replicability."
        )
    if tree.attrs["estimator"] != kind:
        raise InputError(f"{path} holds a {tree.attrs['estimator']}. Load it with that class.")
    state = json.loads(tree["state"].to_numpy().tobytes(), object_hook=_decode)
    groups = {f"{name}_": node.to_dataset().drop_encoding() for name, node in tree.children.items()}
    for name, labels in state["labels"].items():
        groups[name] = groups[name].assign_coords(study=labels.to_numpy())
    return Contents(settings=state["settings"], fitted=state["fitted"] | groups)


def encode(value: Any) -> Any:
    """A value is put into JSON's own types."""

    def typed(kind: str, *parts: Any) -> dict[str, Any]:
        return {"type": kind, "parts": [encode(part) for part in parts]}

    match value:
        case np.generic():
            return encode(value.item())
        case None | bool() | int() | float() | str():
            return value
        case list() | range():
            return [encode(item) for item in value]
        case tuple():
            return typed("tuple", *value)
        case dict():
            return typed("dict", *map(list, value.items()))
        case np.ndarray():
            return typed("array", value.tolist(), value.dtype.str)
        case pd.Index():
            return typed("index", value.tolist(), list(value.names))
        case pd.Series():
            return typed("series", value.tolist(), value.index)
        case pd.DataFrame():
            return typed("frame", value.to_dict("list"), value.index, value.columns)
        case datetime.date():
            return typed(
                "time" if isinstance(value, datetime.datetime) else "date", value.isoformat()
            )
        case np.random.Generator() | np.random.RandomState():
            # Its part in the fit is kept as `seed_`.
            return None
    if type(value) in _RECORDS.values():
        return typed(type(value).__name__, asdict(value))
    raise InputError(f"{value!r} cannot be saved. Use text or numbers as labels and settings.")


def _decode(record: dict[str, Any]) -> Any:
    parts = record["parts"]
    match record["type"]:
        case "tuple":
            return tuple(parts)
        case "dict":
            return dict(parts)
        case "array":
            return np.array(*parts)
        case "index":
            labels, names = parts
            return pd.Index(labels, tupleize_cols=len(names) > 1).set_names(names)
        case "series":
            return pd.Series(*parts)
        case "frame":
            return pd.DataFrame(*parts)
        case "time":
            return pd.Timestamp(*parts)
        case "date":
            return datetime.date.fromisoformat(*parts)
    (arguments,) = parts
    return _RECORDS[record["type"]](**arguments)
