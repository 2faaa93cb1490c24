"""The counting kernel's shares become labelled probabilities here.

The events are defined in `rust/counting/events.rs`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from replicability import _core
from replicability._utils.errors import InputError
from replicability._utils.types import Floats, Ints

type Variables = dict[str, tuple[tuple[str, ...], Any]]

GENERATIVE = tuple(f"{effect}_{name}" for effect in ("beta", "new") for name in _core.CLASSES)
BY_STUDY = tuple(f"study_{name}" for name in _core.CLASSES)
PATTERNS = tuple(_core.PATTERNS)
"""These events of the studies together have no k."""
BY_K = tuple(name for name, _ in _core.BY_K)
CONDITIONS = {name: given for name, given in _core.BY_K if given} | {"cond": "study_non_null"}
"""Each conditional probability leads to the probability of its condition."""
METRICS = ("directional", *BY_K, "cond", *PATTERNS, *GENERATIVE)
"""A score can be any of these."""
QUANTITIES = (*BY_K, "cond", *PATTERNS, *GENERATIVE, *BY_STUDY)
"""The kernel counts all of these."""
INTERVAL_TAIL = 0.025
"""A study effect's 95% interval leaves this probability on each side."""


def needs_beta(name: str) -> bool:
    return name.startswith(("beta_", "val_", "c_"))


def needs_beta_new(name: str) -> bool:
    return name.startswith("new_")


@dataclass(frozen=True)
class Shares:
    """Shares of draws and their errors are kept by name. Leading axes are the caller's."""

    value: dict[str, Floats]
    mcse: dict[str, Floats]
    draws: Ints
    original_non_null: Floats
    """This is the probability of the condition of `cond`."""


@dataclass(frozen=True)
class StudyEffects:
    """Each study's effect after shrinkage has a value for each entry of `Studies`."""

    mean: Floats
    sd: Floats
    lower: Floats
    upper: Floats
    """`lower` and `upper` bound the central 95% interval."""
    lfsr: Floats
    """This is the probability that the sign of `mean` is wrong or the effect is zero."""


@dataclass(frozen=True)
class Sharing:
    """Two (label, label) tables are summed over the triplets that have both studies.

    Sums from several chunks can be added, and `both / row` is then the share of effects.
    """

    both: Floats
    """It sums the probability that both studies pass eps with the same sign."""
    row: Floats
    """It sums the probability that the row's study passes eps."""


def describe(
    shares: Shares, lead: tuple[str, ...], k_dims: tuple[str, ...], cond_dims: tuple[str, ...]
) -> Variables:
    """Labels each probability and its error, and adds the draws that met each condition."""
    value, mcse = dict(shares.value), dict(shares.mcse)
    value["directional"] = np.maximum(value["pos"], value["neg"])
    mcse["directional"] = np.where(value["pos"] >= value["neg"], mcse["pos"], mcse["neg"])

    def dims(name: str) -> tuple[str, ...]:
        if name in GENERATIVE or name in PATTERNS:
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
            # The number of draws has the leading axes only.
            trailing = tuple(range(shares.draws.ndim, share.ndim))
            draws = np.expand_dims(shares.draws, trailing)
            met = np.rint(np.nan_to_num(share) * draws).astype(np.int64)
            variables[f"{name}_draws"] = (*lead, *cond_dims) if name == "cond" else dims(given), met
    return variables


Array = NDArray[np.floating[Any]]


def count(
    arrays: Mapping[str, Array],
    eps: float,
    ks: Ints,
    originals: range,
    independent: bool,
    threads: int,
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Counts arrays of (chain, draw, column), and returns the shares and their errors by name.

    Each is a number, or has a value for each study or each k. `cond` is (k, original).
    """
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

    views = {"beta_s": effects, "beta": companion("beta"), "beta_new": companion("beta_new")}
    counted = _core.count(views, rounded, ks.tolist(), originals, independent, threads)
    if counted is None:
        name, values = next(item for item in arrays.items() if not np.isfinite(item[1]).all())
        where = np.unravel_index(np.isfinite(values).argmin(), values.shape)
        place = "chain {}, draw {}, study {}" if name == "beta_s" else "chain {}, draw {}"
        raise InputError(
            f"{name} has a non-finite value, {values[where]}, at {place.format(*where)} (counting "
            "from 0). Every draw must be finite: check the sampler that made them."
        )
    for shares in counted["value"], counted["mcse"]:
        shares["cond"] = shares["cond"].reshape(len(ks), len(originals))
        for name in (*GENERATIVE, *PATTERNS):
            shares[name] = shares[name].reshape(())
    return counted["value"], counted["mcse"]


def study_effects(beta_s: Floats) -> StudyEffects:
    """Summarises draws whose last axis is the studies."""
    draws = beta_s.reshape(-1, beta_s.shape[-1])
    mean = draws.mean(axis=0)
    lower, upper = np.quantile(draws, [INTERVAL_TAIL, 1 - INTERVAL_TAIL], axis=0)
    lfsr = (draws * np.sign(mean) <= 0).mean(axis=0)
    return StudyEffects(mean, draws.std(axis=0, ddof=1), lower, upper, lfsr)


def same_sign(beta_s: Floats, eps: float) -> Floats:
    """Finds for each two studies the share of draws in which both pass eps with the same sign."""
    draws = beta_s.reshape(-1, beta_s.shape[-1])
    pos, neg = (draws > eps).astype(np.float64), (draws < -eps).astype(np.float64)
    return (pos.T @ pos + neg.T @ neg) / len(draws)


def _rounded(eps: float, dtype: np.dtype[Any]) -> float:
    return float(dtype.type(min(float(eps), float(np.finfo(dtype).max))))
