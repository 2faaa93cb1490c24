from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypedDict

import numpy as np
from numpy.typing import NDArray

__version__: str
BY_K: list[tuple[str, str | None]]
CLASSES: list[str]
FLAWS: list[str]
LANES: int
PATTERNS: list[str]
WORD: int

_Floats = NDArray[np.float64]
_Draws = NDArray[np.floating[Any]]

class _Problems(Protocol):
    @property
    def starts(self) -> NDArray[np.int64]: ...
    @property
    def seeds(self) -> NDArray[np.uint64]: ...
    @property
    def priors(self) -> _Floats: ...
    @property
    def keys(self) -> NDArray[np.uint64]: ...
    @property
    def labels(self) -> NDArray[np.int64]: ...
    @property
    def correlation(self) -> _Floats | None: ...
    @property
    def studies(self) -> _Floats: ...

class _Components(Protocol):
    @property
    def patterns(self) -> _Floats: ...
    @property
    def table(self) -> _Floats: ...
    @property
    def slabs(self) -> _Floats: ...
    @property
    def kinds(self) -> _Floats: ...
    @property
    def subset_weights(self) -> _Floats: ...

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

def instruction_sets() -> list[str]: ...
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
def regress(
    matrices: tuple[_Floats, _Floats],
    pairs: Sequence[tuple[int, int]],
    groups: tuple[NDArray[np.uint32], int],
    covariates: Sequence[_Floats],
    robust: bool,
    threads: int,
) -> _Floats: ...
def sample(problem: _Problems, independent: bool, length: int, thin: int) -> _Floats: ...
def class_masses(problems: _Problems, components: _Components, threads: int) -> _Floats: ...
def score(
    problems: _Problems, questions: _Questions, wanted: bool | _Components, sampler: _Sampler
) -> _Scores: ...
