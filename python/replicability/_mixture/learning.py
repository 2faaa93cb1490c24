"""The steps of learning a mixture prior, in their order."""

from dataclasses import dataclass

import numpy as np

from replicability._mixture import errors, shapes, styles, weights
from replicability._mixture.candidates import Candidates
from replicability._mixture.doubt import cautious_weights
from replicability._mixture.prior import MixturePrior, Unit
from replicability._mixture.sample import Sample
from replicability._utils.threads import one_blas_thread
from replicability._utils.types import Floats

EXPONENTS = (0.0, 0.5, 1.0)
"""Effects keep the user's unit, follow the triplet's median error, or lie between (M1)."""
SHAPE_TRIPLETS = 5_000
"""The shapes take many passes, over a sample that keeps most of the clear triplets."""
UNIT_ESTIMATES = 50_000
DETECTION_ESTIMATES = 200_000
"""Many studies show the unit and a correlation in fewer triplets, each of which costs more."""
TIE = 0.5
"""A gain in log likelihood up to this decides nothing."""
CORRELATION_STEPS = 2


@dataclass(frozen=True)
class Start:
    """Learning starts from a unit, and from rough shapes among the candidates."""

    unit: Unit
    candidates: Candidates


@one_blas_thread()
def learn_prior(sample: Sample, correlation: Floats | None, threads: int) -> MixturePrior:
    """The errors' correlation is known. None stands for independent errors."""
    start = _start(sample, correlation, threads)
    candidates = _refined(sample, start, correlation, threads)
    return _weigh(sample, start.unit, candidates, correlation, threads)


@one_blas_thread()
def learn_from_hits(
    sample: Sample, study: int, correlation: Floats | None, threads: int
) -> MixturePrior:
    """Every triplet was selected in the `study` at this position among the sample's labels."""
    start = _start(sample, correlation, threads)
    candidates = _refined(sample, start, correlation, threads)
    return _weigh(sample, start.unit, candidates, correlation, threads, selected_in=study)


@one_blas_thread()
def learn_with_correlation(
    sample: Sample, agreement: errors.Agreement, threads: int, *, need_prior: bool
) -> tuple[Floats | None, MixturePrior | None]:
    """The correlation is None unless it is clear. Then the prior is learned only if needed."""
    part = sample.thinned(DETECTION_ESTIMATES // len(sample.labels))
    # Effects that follow the errors are the best mimics of a correlation, so it must beat those.
    rough = Candidates.standard(sample, sample.median_se).with_shapes(shapes.initial_shapes(sample))
    correlation = errors.detect(agreement, part, rough.without_subsets(), part.median_se, threads)
    if correlation is None and not need_prior:
        return None, None
    start = _start(sample, correlation, threads)
    candidates = _refined(sample, start, correlation, threads)
    if correlation is not None:
        rough, unit = candidates.without_subsets(), start.unit.of(sample.median_se)
        for _ in range(CORRELATION_STEPS):
            correlation = errors.improve(correlation, sample, rough, unit, threads)
        correlation = agreement.denoised(correlation)
    return correlation, _weigh(sample, start.unit, candidates, correlation, threads)


def _start(sample: Sample, correlation: Floats | None, threads: int) -> Start:
    """The unit is the one under which the rough shapes fit best."""
    initial = shapes.initial_shapes(sample)
    part = sample.thinned(min(SHAPE_TRIPLETS, UNIT_ESTIMATES // len(sample.labels)))
    reference_se = sample.quantile(sample.median_se, 0.5)
    starts, fits = [], []
    for exponent in EXPONENTS:
        unit = Unit(reference_se, exponent)
        candidates = Candidates.standard(sample, unit.of(sample.median_se)).with_shapes(initial)
        batch = part.batch(unit.of(part.median_se), correlation)
        likelihoods = candidates.without_subsets().likelihoods(batch, threads)
        starts.append(Start(unit, candidates))
        fits.append(weights.solve(likelihoods, part.weight).log_likelihood)
    # The last exponent is the safest, as it assumes no shared unit. So another must clearly win.
    margins = part.sure_total(np.array(fits) - fits[-1])
    return starts[int(margins.argmax())] if margins.max() > TIE else starts[-1]


def _refined(sample: Sample, start: Start, correlation: Floats | None, threads: int) -> Candidates:
    """The styles come first. Without them, shapes would be fitted to uneven subsets by chance."""
    learned = styles.fit(start.candidates, sample, start.unit, correlation, threads)
    candidates = start.candidates.with_styles(learned)
    part = sample.thinned(SHAPE_TRIPLETS)
    batch = part.batch(start.unit.of(part.median_se), correlation)
    return candidates.with_shapes(shapes.fit_shapes(candidates, batch, part.weight, threads))


def _weigh(
    sample: Sample,
    unit: Unit,
    candidates: Candidates,
    correlation: Floats | None,
    threads: int,
    selected_in: int | None = None,
) -> MixturePrior:
    candidates = candidates.with_shapes(shapes.with_variants(candidates.learned_shapes))
    own_unit, given = unit.of(sample.median_se), None
    if selected_in is not None:
        given = candidates.likelihoods(sample.alone(selected_in).batch(own_unit, None), threads)
    likelihoods = candidates.likelihoods(sample.batch(own_unit, correlation), threads)
    # Selection cuts an edge into the density of its study, which would pass for linkage.
    repeats = (sample if selected_in is None else sample.without(selected_in)).repeats
    found = cautious_weights(candidates, likelihoods, sample.weight, given, repeats)
    return MixturePrior(labels=sample.labels, unit=unit, components=candidates.components(found))
