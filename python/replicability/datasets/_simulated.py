"""This module simulates eQTL data. Nothing here comes from real people."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.types import Seed
from replicability._utils.validation import draw_seed


def simulate_eqtl(
    n_triplets: int = 1,
    sizes: Sequence[int] | Mapping[str, int] = (120, 600, 350),
    *,
    shared: float = 1.0,
    specific: float = 0.0,
    effect_sd: float = 0.4,
    heterogeneity: float = 0.05,
    specific_sd: float = 0.5,
    summary: bool = False,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Variant-gene triplets are simulated, and each is measured in several populations.

    Dosages follow Hardy-Weinberg proportions at an allele frequency between 0.1 and 0.5, drawn for
    each triplet and population. Expression has a residual SD of 1.

    Parameters
    ----------
    n_triplets : int
    sizes : list of int, or dict of population to int
        The people in each population.
    shared, specific : float
        The expected shares of triplets with an effect in every population and in one only.
        The rest have none.
    effect_sd, heterogeneity : float
        The SD of a shared effect around 0, and of the populations' effects around it.
    specific_sd : float
        The SD of an effect in one population.
    summary : bool
        Give each population's `estimate` and `se` in place of its rows of `x` and `y`.
    random_state : int or NumPy generator, optional

    Returns
    -------
    pandas.DataFrame
        With `triplet`, `study` and the `true_effect`. `attrs["simulated"]` is true.

    Examples
    --------
    >>> list(simulate_eqtl(random_state=0))
    ['triplet', 'study', 'x', 'y', 'true_effect']
    """
    if not isinstance(sizes, Mapping):
        sizes = {f"simulated_{i + 1}": size for i, size in enumerate(sizes)}
    people = np.array(list(sizes.values()))
    if n_triplets < 1 or len(people) < 1 or people.dtype.kind != "i" or people.min() < 3:
        raise InputError(
            "Simulate at least one triplet, and whole populations of 3 people or more."
        )
    if min(shared, specific) < 0 or shared + specific > 1:
        raise InputError("shared and specific are shares: not negative, and at most 1 together.")
    rows = np.ones_like(people) if summary else people
    check_size(5.0 * n_triplets * rows.sum(), "The table", "Use summary=True or fewer triplets.")

    random = np.random.default_rng(draw_seed(random_state))
    shape = n_triplets, len(people)
    kind = random.random((n_triplets, 1))
    common = random.normal(random.normal(0, effect_sd, kind.shape), heterogeneity, shape)
    carrier = random.integers(len(people), size=kind.shape) == np.arange(len(people))
    lone = carrier * random.normal(0, specific_sd, kind.shape)
    effect = np.select([kind < shared, kind < shared + specific], [common, lone], 0.0)
    frequency = random.uniform(0.1, 0.5, shape)

    study = np.repeat(np.arange(len(people)), rows)
    if summary:
        se = 1 / np.sqrt(2 * frequency * (1 - frequency) * people)
        measured = {"estimate": random.normal(effect, se), "se": se}
    else:
        x = random.binomial(2, frequency[:, study]).astype(np.float64)
        baseline = random.normal(8, 0.5, shape)
        measured = {"x": x, "y": random.normal(baseline[:, study] + effect[:, study] * x)}
    table = pd.DataFrame(
        {
            "triplet": np.repeat(np.arange(n_triplets), len(study)),
            "study": pd.Categorical.from_codes(np.tile(study, n_triplets), pd.Index(sizes)),
            **{name: values.ravel() for name, values in measured.items()},
            "true_effect": effect[:, study].ravel(),
        }
    )
    table.attrs["simulated"] = True
    return table
