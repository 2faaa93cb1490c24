"""From the counting kernel's flat tables to labelled probabilities.

The events are defined in `rust/counting/events.rs`, and so is the layout that `Layout` mirrors.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from replicability import _core
from replicability._utils.errors import InputError
from replicability._utils.types import Floats, Ints

Variables: TypeAlias = dict[str, tuple[tuple[str, ...], Any]]

GENERATIVE = tuple(f"{effect}_{name}" for effect in ("beta", "new") for name in _core.CLASSES)
BY_STUDY = tuple(f"study_{name}" for name in _core.CLASSES)
BY_K = tuple(name for name, _ in _core.BY_K)
CONDITIONS = {name: given for name, given in _core.BY_K if given} | {"cond": "study_non_null"}
"""Each conditional probability, and the probability of its condition."""
METRICS = ("directional", *BY_K, "cond", *GENERATIVE)
"""What a score can be."""


def needs_beta(name: str) -> bool:
    return name.startswith(("beta_", "val_", "c_"))


def needs_beta_new(name: str) -> bool:
    return name.startswith("new_")


@dataclass(frozen=True)
class Layout:
    """Where the sections of a flat table start. The sizes may be arrays, one entry a triplet."""

    studies: Any
    ks: Any
    originals: Any

    generative = 1
    by_study = generative + len(GENERATIVE)

    @property
    def by_k(self) -> Any:
        return self.by_study + len(BY_STUDY) * self.studies

    @property
    def cond(self) -> Any:
        return self.by_k + len(BY_K) * self.ks

    @property
    def size(self) -> Any:
        return self.cond + self.originals * self.ks


@dataclass(frozen=True)
class Shares:
    """Shares of draws and their errors, by name. Leading axes are the caller's."""

    value: dict[str, Floats]
    mcse: dict[str, Floats]
    draws: Any
    original_non_null: Floats
    """The condition of `cond`."""


@dataclass(frozen=True)
class StudyEffects:
    """Each study's effect after shrinkage has a value for each entry of `Studies`."""

    mean: Floats
    sd: Floats
    lower: Floats
    upper: Floats
    """`lower` and `upper` bound the central 95% interval."""
    lfsr: Floats
    """The probability that the sign of `mean` is wrong or the effect is zero."""


@dataclass(frozen=True)
class Sharing:
    """Two (label, label) tables are summed over the triplets that have both studies.

    Sums from several chunks can be added, and `both / row` is then the share of effects.
    """

    both: Floats
    """The probability that both studies pass eps with the same sign."""
    row: Floats
    """The probability that the row's study passes eps."""


def describe(
    shares: Shares, lead: tuple[str, ...], k_dims: tuple[str, ...], cond_dims: tuple[str, ...]
) -> Variables:
    """Every probability with its error, and for conditionals the draws that met the condition."""
    value, mcse = dict(shares.value), dict(shares.mcse)
    value["directional"] = np.maximum(value["pos"], value["neg"])
    mcse["directional"] = np.where(value["pos"] >= value["neg"], mcse["pos"], mcse["neg"])

    def dims(name: str) -> tuple[str, ...]:
        if name in GENERATIVE:
            return lead
        if name in BY_STUDY:
            return (*lead, "study")
        return (*lead, *(cond_dims if name == "cond" else ()), *k_dims)

    variables: Variables = {}
    for name in sorted(value, key=(*METRICS, *BY_STUDY).index):
        variables[name] = dims(name), value[name]
        variables[f"{name}_mcse"] = dims(name), mcse[name]
        if name in CONDITIONS:
            given = CONDITIONS[name]
            share = shares.original_non_null if name == "cond" else value[given]
            draws = np.reshape(shares.draws, np.shape(shares.draws) + (1,) * share.ndim)
            draws = draws.reshape(draws.shape[: share.ndim])
            met = np.rint(np.nan_to_num(share) * draws).astype(np.int64)
            variables[f"{name}_draws"] = (*lead, *cond_dims) if name == "cond" else dims(given), met
    return variables


Array = NDArray[np.floating[Any]]


def count(
    arrays: Mapping[str, Array],
    eps: float,
    ks: Ints,
    originals: tuple[int, int],
    independent: bool,
    threads: int,
) -> tuple[Floats, Floats]:
    """The kernel's flat tables of shares and errors, from arrays of (chain, draw, column)."""
    effects = arrays["beta_s"]
    rounded = _rounded(eps, effects.dtype)
    if effects.dtype == np.float16:
        effects = effects.astype(np.float32)

    def companion(name: str) -> Array | None:
        values = arrays.get(name)
        if values is None or values.dtype == effects.dtype:
            return values
        # Classified at its own precision, then replaced by a value of the same class.
        sign = np.where(abs(values) > _rounded(eps, values.dtype), np.sign(values), 0)
        sign = np.where(np.isfinite(values), sign, np.nan).astype(effects.dtype)
        return sign * np.finfo(effects.dtype).max

    views = effects, companion("beta"), companion("beta_new")
    tables = _core.count(views, rounded, ks.tolist(), originals, independent, threads)
    if tables is None:
        name, values = next(item for item in arrays.items() if not np.isfinite(item[1]).all())
        where = np.unravel_index(np.isfinite(values).argmin(), values.shape)
        place = "chain {}, draw {}, study {}" if name == "beta_s" else "chain {}, draw {}"
        raise InputError(
            f"{name} has a non-finite value, {values[where]}, at {place.format(*where)} (counting "
            "from 0). Every draw must be finite: check the sampler that made them."
        )
    return tables


def _rounded(eps: float, dtype: np.dtype[Any]) -> float:
    return float(dtype.type(min(float(eps), float(np.finfo(dtype).max))))
