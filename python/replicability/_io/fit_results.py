"""One fit's results as CSV or JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from replicability._core import __version__
from replicability._io.marks import FORMAT_VERSION, MARK
from replicability._io.output import atomic, for_spreadsheet

SUFFIXES = (".csv", ".json")
COLUMNS = ("analysis", "quantity", "eps", "k", "study", "setting")
VALUES = ("probability", "mcse", "draws", "status")
SETTINGS = ("percentile", "level", "n", "se")
"""The dimensions that checks and plans add."""


def tidy(results: Mapping[str, xr.Dataset]) -> pd.DataFrame:
    """A row for each probability of each analysis. `draws` counts those that met its condition."""
    parts = []
    for analysis, result in results.items():
        for name in (name for name in result.data_vars if f"{name}_mcse" in result):
            part = xr.Dataset(
                {
                    "probability": result[name],
                    "mcse": result[f"{name}_mcse"],
                    "draws": result.get(
                        f"{name}_draws", result.get("draws", result.attrs.get("draws"))
                    ),
                }
            )
            status = result.get("status", xr.DataArray(None))
            part["status"] = status if set(status.dims) <= set(part.dims) else _headline(result)
            frame = part.expand_dims("row").to_dataframe().reset_index()
            frame = frame.rename(columns=dict.fromkeys(SETTINGS, "setting"))
            frame = frame.astype({name: object for name in ("study", "setting") if name in frame})
            parts.append(frame.assign(analysis=analysis, quantity=str(name)))
    table = pd.concat(parts, ignore_index=True).reindex(columns=[*COLUMNS, *VALUES])
    return table.astype({"k": "Int64", "draws": "Int64"})


def _headline(result: xr.Dataset) -> xr.DataArray:
    return result["status"].sel(k=result.attrs["headline_k"], drop=True)


def write(path: Path, table: pd.DataFrame, context: Mapping[str, Any]) -> None:
    """The `table` is from `tidy`. JSON also carries the `context`, which may hold data frames."""
    with atomic(path) as draft:
        if path.suffix.lower() == ".csv":
            for_spreadsheet(table).to_csv(draft, index=False)
            return
        document = {MARK: FORMAT_VERSION, "version": __version__, **context, "probabilities": table}
        text = json.dumps(document, indent=1, default=_records, allow_nan=False, ensure_ascii=False)
        draft.write_text(text + "\n", encoding="utf-8")


def _records(frame: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if not isinstance(frame, pd.DataFrame):
        return frame.tolist() if hasattr(frame, "tolist") else str(frame)
    undefined = frame.isna() | frame.isin([float("inf")])
    return frame.astype(object).mask(undefined, None).to_dict("records")
