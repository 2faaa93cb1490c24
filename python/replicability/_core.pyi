from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypedDict

import numpy as np
from numpy.typing import NDArray

from replicability._mixture.kernel import Batch, Components, Request

__version__: str
BY_K: list[tuple[str, str | None]]
CLASSES: list[str]
FLAWS: list[str]
LANES: int
PATTERNS: list[str]
WIDEST_ERROR: float

_Floats = NDArray[np.float64]
_Draws = NDArray[np.floating[Any]]

class _Prior(Protocol):
    @property
    def loc(self) -> _Floats: ...
    @property
    def scale(self) -> _Floats: ...

class _Rows(Protocol):
    @property
    def alpha(self) -> _Prior: ...
    @property
    def tau_alpha(self) -> _Prior: ...
    @property
    def sigma(self) -> _Prior: ...
    @property
    def n(self) -> _Floats: ...
    @property
    def mean_x(self) -> _Floats: ...
    @property
    def mean_y(self) -> _Floats: ...
    @property
    def residual_sd(self) -> _Floats: ...

class _Problems(Protocol):
    @property
    def starts(self) -> NDArray[np.int64]: ...
    @property
    def seeds(self) -> NDArray[np.uint64]: ...
    @property
    def beta(self) -> _Prior: ...
    @property
    def tau_beta(self) -> _Prior: ...
    @property
    def keys(self) -> NDArray[np.uint64]: ...
    @property
    def labels(self) -> NDArray[np.int64]: ...
    @property
    def estimate(self) -> _Floats: ...
    @property
    def se(self) -> _Floats: ...
    @property
    def df(self) -> _Floats: ...
    @property
    def rows(self) -> _Rows | None: ...
    @property
    def correlation(self) -> _Floats | None: ...

class _Logistic(Protocol):
    events: _Floats
    trials: _Floats
    x: _Floats
    others: tuple[_Floats, ...]
    log_odds: _Floats
    tangent: _Floats

class _Samples(Protocol):
    @property
    def group(self) -> NDArray[np.uint32]: ...
    @property
    def groups(self) -> int: ...
    @property
    def covariates(self) -> Sequence[_Floats]: ...
    @property
    def robust(self) -> bool: ...

class _Questions(Protocol):
    @property
    def eps(self) -> _Floats: ...
    @property
    def k(self) -> NDArray[np.int64]: ...
    @property
    def original(self) -> NDArray[np.int64]: ...
    @property
    def effects(self) -> bool: ...
    @property
    def sharing(self) -> bool: ...

class _Sampler(Protocol):
    @property
    def mcse(self) -> float: ...
    @property
    def generative_only(self) -> bool: ...
    @property
    def threads(self) -> int: ...

class _Classes(Protocol):
    @property
    def pos(self) -> _Floats: ...
    @property
    def neg(self) -> _Floats: ...
    @property
    def null(self) -> _Floats: ...

class _Counted(TypedDict):
    value: dict[str, _Floats]
    mcse: dict[str, _Floats]

class _Effects(TypedDict):
    mean: _Floats
    sd: _Floats
    lower: _Floats
    upper: _Floats
    lfsr: _Floats

class _Scores(_Counted):
    draws: NDArray[np.uint32]
    rhat: _Floats
    status: list[str]
    effects: _Effects | None
    same_sign: _Floats | None

class _Likelihoods(TypedDict):
    log_unit: _Floats
    relative: NDArray[np.float32]

class _Moments(TypedDict):
    log_likelihood: _Floats
    mass: _Floats
    observed: _Floats
    expected: _Floats

class _MixtureScores(_Counted):
    draws: _Floats
    several_effects: _Floats
    both: _Floats
    row: _Floats

class _NormalScores(TypedDict):
    bulk: NDArray[np.float32]
    folded: NDArray[np.float32]

class _SplitIds(TypedDict):
    position: NDArray[np.int64]
    pattern: NDArray[np.uint32]
    patterns: list[str]

def instruction_sets() -> list[str]: ...
def usable_cores() -> int: ...
def count(
    arrays: Mapping[str, _Draws | None],
    eps: float,
    ks: Sequence[int],
    originals: range,
    independent: bool,
    threads: int,
) -> _Counted | None: ...
def independent_events(
    classes: _Classes, starts: NDArray[np.int64], questions: _Questions, threads: int
) -> dict[str, _Floats]: ...
def normal_scores(draws: _Floats, quantiles: NDArray[np.float32]) -> _NormalScores: ...
def profile_logistic(
    fit: _Logistic, starts: NDArray[np.int64], chosen: NDArray[np.bool_], threads: int
) -> dict[str, _Floats]: ...
def regress(
    x: _Floats, y: _Floats, pairs: Sequence[tuple[int, int]], samples: _Samples, threads: int
) -> dict[str, NDArray[Any]]: ...
def sample(problem: _Problems, analysis: str, length: int, thin: int) -> dict[str, _Floats]: ...
def split_ids(text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> _SplitIds: ...
def mixture_likelihoods(
    batch: Batch, components: Components, kinds: _Floats, threads: int
) -> _Likelihoods: ...
def mixture_level_scores(
    batch: Batch, sample_weight: _Floats, components: Components, threads: int
) -> dict[str, _Floats]: ...
def mixture_moments(
    batch: Batch,
    sample_weight: _Floats,
    log_others: _Floats,
    covariance: _Floats,
    weight: _Floats,
    of_errors: bool,
    threads: int,
) -> _Moments: ...
def mixture_scores(
    batch: Batch, components: Components, request: Request, threads: int
) -> _MixtureScores: ...
def mixture_log_bayes_factors(batch: Batch, components: Components, threads: int) -> _Floats: ...
def mixture_effects(
    batch: Batch, components: Components, eps: _Floats, threads: int
) -> dict[str, _Floats]: ...
def score(
    problems: _Problems, questions: _Questions, analysis: str, sampler: _Sampler
) -> _Scores: ...
