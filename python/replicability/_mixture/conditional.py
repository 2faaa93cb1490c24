"""Hits of one study teach the weights through the other studies, given that one (M27).

That likelihood is the same whatever rule chose the hits, if it looked at their study alone.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from replicability._mixture import weights
from replicability._mixture.candidates import Likelihoods
from replicability._mixture.weights import Solution, density, gradient
from replicability._utils.types import Floats

RAREST_HIT = 1e-10
"""No hit is one of more tests than the reciprocal of this, which bounds the weight of no effect."""
EM_STEPS = 20
MOST_STEPS = 100
SHORTEST_STEP = 1e-3


@dataclass(frozen=True)
class Conditional:
    joint: NDArray[np.float32]
    given: NDArray[np.float32]
    """These are the likelihoods of the selecting study alone, as (candidate, triplet)."""
    count: Floats

    @classmethod
    def of(cls, joint: Likelihoods, given: Likelihoods, count: Floats) -> Self:
        return cls(joint.relative, given.relative + np.float32(RAREST_HIT), count)

    def hit_rate(self, found: Floats) -> float:
        """Under these weights, about this share of all tests is like a typical hit."""
        return float(np.median(density(self.given, found)))

    def solve(self, start: Floats | None, cost: Floats | float) -> Solution:
        """A component's `cost`, less 1, is paid for its share of each hit."""
        penalty = np.broadcast_to(cost, len(self.joint)) - 1
        current = self._start() if start is None else start
        for _ in range(MOST_STEPS):
            current, gain = self._step(current, penalty)
            if gain < weights.TOLERANCE:
                break
        floor = self._floor(current)
        ratio = density(self.joint, current + floor) / density(self.given, current + floor)
        return Solution(weights=current, log_likelihood=np.log(ratio))

    def _start(self) -> Floats:
        found = np.full(len(self.joint), 1 / len(self.joint))
        for _ in range(EM_STEPS):
            expected = gradient(self.given, self.count, density(self.given, found))
            found = found * gradient(self.joint, self.count, density(self.joint, found)) / expected
            found /= found.sum()
        found[np.argsort(-found * expected, kind="stable")[weights.NEW_COMPONENTS :]] = 0
        return np.asarray(found / found.sum())

    def _floor(self, found: Floats) -> Floats:
        """As in `weights.solve`, a trace of weight on every component leaves no density at 0."""
        even = weights.EVEN_WEIGHT / self.count.sum() / len(found)
        return np.full(len(found), even * density(self.given, found).min())

    def _step(self, current: Floats, penalty: Floats) -> tuple[Floats, float]:
        """One Newton step is taken, with the curvature of Berndt, Hall, Hall and Hausman (1974)."""
        count, floor = self.count, self._floor(current)
        joint, given = density(self.joint, current + floor), density(self.given, current + floor)
        paid = density(self.given, current * penalty)
        expected = gradient(self.given, count, given)
        price = expected * (1 + penalty) - gradient(self.given, count * paid / given, given)
        slope = gradient(self.joint, count, joint) - price
        rank = np.where(current > 0, np.inf, slope / expected)
        most = np.count_nonzero(current) + weights.NEW_COMPONENTS
        best = np.argsort(-rank, kind="stable")[:most]
        active = np.sort(best[rank[best] > 0])

        # In these units, a weight is the number of hits that its component explains.
        unit = expected[active, None]
        of_joint, of_given = self.joint[active] / unit / joint, self.given[active] / unit / given
        own = current[active] * expected[active]
        design = (of_joint - of_given) * np.sqrt(count)
        step = weights.newton_step(
            design @ design.T, slope[active] / unit.ravel(), own, 1 / count.sum()
        )
        joint_change, given_change = step @ of_joint, step @ of_given
        paid_change = (step * penalty[active]) @ of_given

        def gain(length: float) -> float:
            new_given = 1 + length * given_change
            fit = np.log1p(length * joint_change) - np.log(new_given)
            share = paid / given
            return float(count @ (fit + share - (share + length * paid_change) / new_given))

        room = 1 - weights.LEAST_SHARE
        length = room / max(-joint_change.min(), -given_change.min(), room)
        while gain(length) < max(gain(length / 2), 0) and length > SHORTEST_STEP:
            length /= 2
        found = np.zeros(len(current))
        found[active] = np.maximum(own + length * step, 0) / expected[active]
        return found / found.sum(), gain(length) / length
