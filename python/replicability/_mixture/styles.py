"""A style says how the effects vary within a subset. The uneven ones are learned from data (M29).

A slab that is wider than the effects expects members that no study shows, and the weights then
favour subsets that are too large. In many studies, a slight misfit is enough to add a member.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from replicability import _core
from replicability._mixture import weights
from replicability._mixture.candidates import Candidates, Likelihoods
from replicability._mixture.kernel import Batch, Components
from replicability._mixture.prior import Unit
from replicability._mixture.sample import Sample
from replicability._mixture.shapes import CLEAR_GAIN
from replicability._mixture.slabs import LEVELS, Style
from replicability._utils.types import Floats

SPREAD = 0.07
"""That of a learned style's normal. It is narrow, which errs towards fewer members."""
FIRST_GAPS = (0.07, 0.2)
"""A narrow style and a wide one start with these gaps between the logs of their levels."""
SCREENED_ESTIMATES = 100_000
MOST_SCREENED = 5_000
"""Up to so many estimates and triplets are searched for effects in subsets."""
FITTED_ESTIMATES = 30_000
"""This many place each level to a few percent."""
LEAST_SHARE = 0.1
"""A triplet teaches the styles if the subsets have this share of its posterior."""
STEPS = 8
STRETCH = 2.0
"""EM converges slowly, and still converges with steps up to this many times as long."""
LONGEST_STEP = 0.25
"""In the log of a level."""


def fit(
    candidates: Candidates, sample: Sample, unit: Unit, correlation: Floats | None, threads: int
) -> Sequence[Style]:
    """No style is learned unless the sample clearly fits better with them."""
    screened = sample.thinned(min(MOST_SCREENED, SCREENED_ESTIMATES // candidates.studies))
    batch, count = screened.batch(unit.of(screened.median_se), correlation), screened.weight
    standard = candidates.likelihoods(batch, threads)
    without = weights.solve(standard, count)
    of_subsets = np.zeros(len(without.weights))
    candidates.split(of_subsets).subsets[:] = candidates.split(without.weights).subsets
    in_subsets = _share(standard, of_subsets, without.weights) > LEAST_SHARE
    if not in_subsets.any():
        return []

    part = screened.select(np.flatnonzero(in_subsets))
    part = part.thinned(FITTED_ESTIMATES // candidates.studies)
    own_batch = part.batch(unit.of(part.median_se), correlation)
    learned = _refine(candidates, own_batch, part.weight, threads)
    if not learned:
        return []
    # The part was chosen for its z-scores, so the gain is measured on the whole.
    likelihoods = _joined(standard, candidates.only(learned), batch, threads)
    start = np.pad(without.weights, (0, len(likelihoods.relative) - len(standard.relative)))
    gains = weights.solve(likelihoods, count, start).log_likelihood - without.log_likelihood
    # Akaike's price for the levels is added to a clear gain. Clear triplets count the least.
    price = (len(learned) * (LEVELS - 1) + CLEAR_GAIN) * count.min()
    return learned if screened.sure_total(gains) > price else []


def of(components: Components) -> Sequence[Style]:
    """The result has the learned styles from which these components were chosen."""
    levels = np.unique(components.slab_levels, axis=0)
    return [Style(SPREAD, own) for own in levels if np.ptp(own) > 0]


def _refine(candidates: Candidates, batch: Batch, count: Floats, threads: int) -> list[Style]:
    """EM fits the levels, with new weights before each step. A style without weight is dropped."""
    others = candidates.likelihoods(batch, threads)
    styles = [_centred(gap * np.arange(LEVELS, dtype=np.float64)) for gap in FIRST_GAPS]
    best, first_own = None, len(others.relative)
    for _ in range(STEPS):
        own = candidates.only(styles)
        likelihoods = _joined(others, own, batch, threads)
        best = weights.solve(likelihoods, count, best).weights
        of_styles = np.append(np.zeros(first_own), best[first_own:])
        own_count = count * _share(likelihoods, of_styles, best)
        components = own.components(np.append(0.0, best[first_own:]))
        found = _core.mixture_level_scores(batch, own_count, components, threads)
        has_weight = [has_style(style, components).any() for style in styles]
        styles = [_improve(style, components, found) for style in styles]
    return list(compress(styles, has_weight))


def _joined(others: Likelihoods, own: Candidates, batch: Batch, threads: int) -> Likelihoods:
    """The first of `own` is the candidate of no effect, which the `others` already have."""
    return others.followed_by(own.likelihoods(batch, threads).from_row(1))


def _improve(style: Style, components: Components, found: dict[str, Floats]) -> Style:
    """One step of (M29) is taken."""
    own = has_style(style, components)
    score, information = (found[name][own].sum(axis=0) for name in ("score", "information"))
    step = STRETCH * score / np.maximum(information, np.finfo(np.float64).tiny)
    return _centred(np.log(style.levels) + np.clip(step, -LONGEST_STEP, LONGEST_STEP))


def _centred(log_levels: Floats) -> Style:
    """The levels' common factor is left to the slab's mean."""
    return Style(SPREAD, np.exp(log_levels - log_levels.mean()))


def has_style(style: Style, components: Components) -> NDArray[np.bool_]:
    """The result has a value for each slab."""
    return np.asarray((components.slab_levels == style.levels).all(axis=1))


def _share(likelihoods: Likelihoods, part: Floats, whole: Floats) -> Floats:
    """Each triplet has this share of its posterior in a `part` of the weights."""
    relative = likelihoods.relative
    return weights.density(relative, part) / weights.density(relative, whole)
