"""Replication probabilities can be counted in any stored posterior draws, ours or anyone's."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from replicability import _counting
from replicability._counting import BY_K, BY_STUDY, QUANTITIES, Array, Shares, count
from replicability._data.studies import find_study, label_coordinate
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.messages import listing, quoted
from replicability._utils.threads import thread_count
from replicability._utils.types import Floats
from replicability._utils.validation import check_eps, check_k

__all__ = ["replication_probabilities"]

MAX_DRAWS, MAX_COLUMNS = 4_000_000_000, 1_000_000
"""Both lie within what the kernel can count."""
NUMBERS_PER_PROBABILITY = 2.5
"""A probability has a share and an error, and is counted in an integer of half their width."""
SAMPLE_DIMS = ("chain", "draw", "sample")


def replication_probabilities(
    beta_s: ArrayLike | xr.Dataset,
    beta: ArrayLike | None = None,
    eps: ArrayLike | None = None,
    *,
    beta_new: ArrayLike | None = None,
    k: ArrayLike | None = None,
    original: Hashable = None,
    independent: bool = False,
    n_jobs: int | None = None,
) -> xr.Dataset:
    """Computes the replication probabilities of any model's posterior draws.

    An effect is positive above `eps`, negative below `-eps` and null otherwise. float32 and
    float64 arrays are read in place, whatever their memory layout.

    Parameters
    ----------
    beta_s : array of (draw, study) or (chain, draw, study), DataFrame, DataArray or Dataset
        The study effects. A Dataset brings `beta_s`, and `beta` and `beta_new` if it has them.
    beta, beta_new : array of (draw,) or (chain, draw), optional
        The generative effect and a new study's effect. Probabilities that need an absent one
        are left out.
    eps : float or list of float
        The threshold of practical relevance. A list adds an `eps` dimension.
    k : int or list of int, optional
        How many studies must agree; by default every k from 2. One number gives no `k` dimension.
    original : label, optional
        Give `cond` for this study only. Unlabelled studies are numbered from 0.
    independent : bool
        The draws are known to be independent, so their errors are binomial. Otherwise errors come
        from batch means, which allow for autocorrelation.
    n_jobs : int, optional
        Threads; by default one for each core. The result does not depend on it.

    Returns
    -------
    xarray.Dataset
        Each probability with its `<name>_mcse`. A conditional also has `<name>_draws`, the number
        of draws that met its condition, and is NaN where that is 0.

    Examples
    --------
    >>> draws = [[0.3, 0.2, 0.0], [0.4, 0.05, -0.2]]
    >>> replication_probabilities(draws, eps=0.1, k=2)["pos"].item()
    0.5
    """
    thresholds = check_eps(eps)
    if isinstance(beta_s, xr.Dataset):
        if "beta_s" not in beta_s:
            raise InputError(f"The Dataset has no 'beta_s', only {listing(beta_s.data_vars)}.")
        beta = beta_s.get("beta") if beta is None else beta
        beta_new = beta_s.get("beta_new") if beta_new is None else beta_new
        beta_s = beta_s["beta_s"]
    effects, labels, template = _study_draws(beta_s)
    arrays = {"beta_s": effects} | {
        name: _aligned(name, values, effects, template)
        for name, values in (("beta", beta), ("beta_new", beta_new))
        if values is not None
    }
    ks = check_k(k, len(labels))
    first = 0 if original is None else find_study(original, labels)
    originals = range(len(labels)) if original is None else range(first, first + 1)
    per_eps = len(BY_STUDY) * len(labels) + (len(BY_K) + len(originals)) * ks.size
    size = NUMBERS_PER_PROBABILITY * per_eps * thresholds.size
    check_size(size, "The result", "Narrow it with k= or original=.")

    threads = thread_count(n_jobs)
    values, errors = zip(
        *(count(arrays, e, ks.ravel(), originals, independent, threads) for e in thresholds.flat),
        strict=True,
    )
    names = [
        name
        for name in QUANTITIES
        if (beta is not None or not _counting.needs_beta(name))
        and (beta_new is not None or not _counting.needs_beta_new(name))
    ]

    def shaped(name: str, counted: Floats) -> Floats:
        if name == "cond":
            counted = counted.T if original is None else counted[:, 0]
        has_k = name in BY_K or name == "cond"
        return counted[..., 0] if has_k and ks.ndim == 0 else counted

    def by_name(by_eps: Sequence[dict[str, Floats]]) -> dict[str, Floats]:
        if thresholds.ndim == 0:
            return {name: shaped(name, by_eps[0][name]) for name in names}
        return {name: np.stack([shaped(name, one[name]) for one in by_eps]) for name in names}

    shares = by_name(values)
    given = shares["study_non_null"][..., slice(None) if original is None else first]
    draws = effects.shape[0] * effects.shape[1]
    variables = _counting.describe(
        Shares(shares, by_name(errors), np.asarray(draws), given),
        lead=("eps",) * thresholds.ndim,
        k_dims=("k",) * ks.ndim,
        cond_dims=("study",) * (original is None),
    )
    coords = {"eps": thresholds, "k": ks, "study": labels.rename("study")}
    if original is not None:
        coords["original"] = label_coordinate(labels, first)
    return xr.Dataset(variables, coords, attrs={"draws": draws})


def _floats(name: str, values: Any) -> Array:
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
    array = np.asarray(values)
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} must hold real numbers, not values of type {array.dtype}.")
    kept = array.dtype.kind == "f" and array.dtype.itemsize <= 8
    return np.require(array, array.dtype.newbyteorder("=") if kept else np.float64, "A")


def _study_draws(beta_s: Any) -> tuple[Array, pd.Index, xr.DataArray | None]:
    """Returns the draws as (chain, draw, study), their labels, and the DataArray if it is one."""
    labels: Any = beta_s.columns if isinstance(beta_s, pd.DataFrame) else None
    template = None
    if isinstance(beta_s, xr.DataArray):
        others = [dim for dim in beta_s.dims if dim not in SAMPLE_DIMS]
        study = "study" if "study" in beta_s.dims else others[-1] if others else None
        if study is None or (len(others) > 1 and len(others) < beta_s.ndim):
            raise InputError(
                f"beta_s has the dimensions {listing(beta_s.dims)}. "
                "It needs 'chain' and 'draw', and one more for the studies."
            )
        leading = (dim for dim in SAMPLE_DIMS if dim in beta_s.dims)
        template = beta_s = beta_s.transpose(*leading, ..., study)
        labels = beta_s.get_index(study)
    effects = np.asanyarray(beta_s)
    if effects.ndim not in (2, 3) or effects.shape[-1] < 2 or effects.size == 0:
        raise InputError(
            "beta_s must be (draw, study) or (chain, draw, study), with at least one draw and two "
            f"studies, but has shape {effects.shape}."
        )
    if effects[..., 0].size > MAX_DRAWS or effects.shape[-1] > MAX_COLUMNS:
        raise InputError(
            f"beta_s has shape {effects.shape}; the limits are {MAX_DRAWS:,} draws and "
            f"{MAX_COLUMNS:,} studies. Thin the draws, and put the studies on the last axis."
        )
    effects = _floats("beta_s", effects)
    labels = pd.RangeIndex(effects.shape[-1]) if labels is None else labels.to_flat_index()
    if not labels.is_unique:
        raise InputError(f"Study {quoted(labels[labels.duplicated()][0])} is given twice.")
    return (effects if effects.ndim == 3 else effects[None]), labels, template


def _aligned(name: str, values: Any, effects: Array, template: xr.DataArray | None) -> Array:
    """Returns one effect's draws as (chain, draw, 1)."""
    if template is not None and isinstance(values, xr.DataArray):
        values = values.transpose(*template.dims[:-1], ..., missing_dims="ignore")
        for dim in set(values.indexes) & set(template.indexes):
            if not values.indexes[dim].equals(template.indexes[dim]):
                raise InputError(f"{name} and beta_s differ along {dim!r}. Align them first.")
    array = _floats(name, values)
    if np.atleast_2d(array).shape != effects.shape[:2]:
        raise InputError(
            f"{name} has shape {array.shape}, but beta_s has {effects.shape[0]} chain(s) of "
            f"{effects.shape[1]} draws. Give one value for each draw."
        )
    return np.atleast_2d(array)[..., None]
