"""These are the type aliases that all modules share."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Seed = int | np.random.RandomState | np.random.Generator | None
