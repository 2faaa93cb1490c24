from collections.abc import Sequence
from typing import Any, Protocol, TypedDict

import numpy as np
from numpy.typing import NDArray

__version__: str
BY_K: list[tuple[str, str | None]]
CLASSES: list[str]
FLAWS: list[str]
LANES: int
STATUSES: list[str]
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

class _Scores(TypedDict):
    value: _Floats
    mcse: _Floats
    draws: NDArray[np.uint32]
    rhat: _Floats
    status: NDArray[np.uint8]

def instruction_sets() -> list[str]: ...
def count(
    arrays: tuple[_Draws, _Draws | None, _Draws | None],
    eps: float,
    ks: Sequence[int],
    originals: tuple[int, int],
    independent: bool,
    threads: int,
) -> tuple[_Floats, _Floats] | None: ...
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
    problems: _Problems,
    eps: _Floats,
    originals: NDArray[np.int64],
    wanted: bool | _Components,
    precision: tuple[float, bool],
    threads: int,
) -> _Scores: ...
