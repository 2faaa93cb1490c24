"""Scores many triplets at once: each goes to the engine that suits it, and no draws are kept."""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from replicability import _counting
from replicability._counting import BY_K, BY_STUDY, QUANTITIES, Shares, Sharing, StudyEffects
from replicability._data.prior_table import PriorTable
from replicability._data.studies import Studies
from replicability._engines import audit, independent, native
from replicability._engines.evidence import is_weak
from replicability._engines.findings import NO_ORIGINAL, Findings, Questions, Sampler
from replicability._engines.problems import Problems, too_wide
from replicability._utils.limits import check_size
from replicability._utils.types import Floats, Ints

__all__ = ["Sampler", "Scores", "score"]


@dataclass(frozen=True)
class Scores:
    """Arrays are (triplet) or (triplet, k), and those of the studies have a value for each entry.

    A triplet that could not be scored has NaN throughout, and adds nothing to `sharing`.
    """

    shares: Shares
    rhat: Floats
    status: NDArray[np.object_]
    effects: StudyEffects | None = None
    sharing: Sharing | None = None
    several_effects: Floats | float = 1.0
    """It bounds the probability that two effects are not exactly 0, and so that of any eps."""


def score(
    studies: Studies,
    priors: PriorTable,
    eps: Floats,
    k: Ints,
    analysis: str,
    sampler: Sampler,
    original: int = NO_ORIGINAL,
    *,
    effects: bool = False,
    sharing: bool = False,
) -> Scores:
    """The `studies` are usable. `k` is (triplet, k), and `original` a position among the labels."""
    if sharing:
        check_size(2.0 * len(studies.labels) ** 2, "The table of sharing", "Use fewer studies.")
    is_independent = analysis == "independent"
    is_original = studies.study == original
    questions = Questions(
        eps=np.ascontiguousarray(eps, dtype=np.float64),
        k=np.asarray(k, dtype=np.int64),
        original=_positions(studies, is_original),
        effects=effects,
        sharing=sharing,
    )
    batch = _Batch(studies, questions, _names(is_independent, original != NO_ORIGINAL))

    able = studies.counts >= sampler.least_studies
    if analysis == "hierarchical":
        wide = able & too_wide(studies, priors, questions.eps)
        batch.status[wide] = "numerical_failure"
        able &= ~wide
    exact = able & ~independent.has_correlated_errors(studies) & is_independent
    if len(triplets := np.flatnonzero(exact)):
        part = studies if exact.all() else studies.select(triplets)
        batch.add(triplets, independent.score(part, questions.select(triplets), sampler.threads))
    if len(triplets := np.flatnonzero(able & ~exact)):
        part, asked = studies.select(triplets), questions.select(triplets)
        batch.add(triplets, _sample(part, priors.select(triplets), asked, analysis, sampler))
    batch.blank_unscored()

    original_non_null = np.full(len(studies.triplets), np.nan)
    original_non_null[studies.triplet[is_original]] = batch.value["study_non_null"][is_original]
    return Scores(
        shares=Shares(batch.value, batch.mcse, batch.draws, original_non_null),
        rhat=batch.rhat,
        status=batch.status_by_k(judge_evidence=analysis in ("hierarchical", "independent")),
        effects=StudyEffects(**batch.effects) if effects else None,
        sharing=batch.sharing() if sharing else None,
    )


def _positions(studies: Studies, is_original: NDArray[np.bool_]) -> Ints:
    """Finds the original's place among each triplet's own studies."""
    entries = np.flatnonzero(is_original)
    owners = studies.triplet[entries]
    positions = np.full(len(studies.triplets), NO_ORIGINAL)
    positions[owners] = entries - studies.starts[owners]
    return positions


def _names(is_independent: bool, has_original: bool) -> list[str]:
    """Lists the probabilities that an analysis has."""
    names = [name for name in QUANTITIES if has_original or name != "cond"]
    if is_independent:
        return [n for n in names if not (_counting.needs_beta(n) or _counting.needs_beta_new(n))]
    return names


def _sample(
    studies: Studies,
    priors: PriorTable,
    questions: Questions,
    analysis: str,
    sampler: Sampler,
) -> Findings:
    problems = Problems.of(studies, priors, sampler.seed)
    if analysis == "independent":
        # Correlated errors leave each study's own posterior as it is, so the effects stay exact.
        found = native.score(problems, replace(questions, effects=False), analysis, sampler)
        return replace(found, effects=independent.effects(studies)) if questions.effects else found
    if analysis == "hierarchical" and sampler.engine == "stan":
        return audit.score(problems, questions, sampler)
    if analysis == "prior":
        return native.score(native.without_data(problems), questions, "hierarchical", sampler)
    return native.score(problems, questions, analysis, sampler)


class _Batch:
    """The results of all triplets start undefined, and each engine fills in its own."""

    def __init__(self, studies: Studies, questions: Questions, names: list[str]) -> None:
        total = len(studies.triplets)
        self.studies = studies
        self.questions = questions
        self.value = {name: self._undefined(name) for name in names}
        self.mcse = {name: self._undefined(name) for name in names}
        self.draws = np.zeros(total, dtype=np.int64)
        self.rhat = np.full(total, np.nan)
        self.status = np.array(["too_few_studies"], dtype=object).repeat(total)
        self.scored = np.zeros(total, dtype=bool)
        self.effects: dict[str, Floats] = {}
        self.same_sign: list[Floats] = []
        if questions.effects:
            for field in fields(StudyEffects):
                self.effects[field.name] = np.full(len(studies.study), np.nan)

    def _undefined(self, name: str) -> Floats:
        if name in BY_STUDY:
            return np.full(len(self.studies.study), np.nan)
        if name in BY_K or name == "cond":
            return np.full(self.questions.k.shape, np.nan)
        return np.full(len(self.studies.triplets), np.nan)

    def add(self, triplets: Ints, found: Findings) -> None:
        chosen = np.zeros(len(self.status), dtype=bool)
        chosen[triplets] = True
        entries = chosen[self.studies.triplet]
        for name in self.value:
            rows = entries if name in BY_STUDY else chosen
            self.value[name][rows] = found.value[name]
            self.mcse[name][rows] = found.mcse[name]
        self.draws[triplets] = found.draws
        self.rhat[triplets] = found.rhat
        self.status[triplets] = found.status
        self.scored[triplets] = found.status != "numerical_failure"
        for name, values in self.effects.items():
            values[entries] = getattr(found.effects, name)
        if found.same_sign is not None:
            self.same_sign.append(found.same_sign)

    def blank_unscored(self) -> None:
        triplets = np.flatnonzero(~self.scored)
        entries = np.flatnonzero(~self.scored[self.studies.triplet])
        for name in self.value:
            rows = entries if name in BY_STUDY else triplets
            self.value[name][rows] = self.mcse[name][rows] = np.nan
        for values in self.effects.values():
            values[entries] = np.nan

    def status_by_k(self, judge_evidence: bool) -> NDArray[np.object_]:
        eps, k = self.questions.eps, self.questions.k
        status = np.repeat(self.status[:, None], k.shape[1], axis=1)
        if judge_evidence:
            weak = is_weak(self.studies, eps, k, self.value)
            status[(self.status == "ok")[:, None] & weak] = "weak_evidence"
        status[self.scored[:, None] & (k > self.studies.counts[:, None])] = "k_above_studies"
        return status

    def sharing(self) -> Sharing:
        passes = independent.by_label(self.studies, np.nan_to_num(self.value["study_non_null"]))
        present = independent.by_label(self.studies, np.ones(len(self.studies.study)))
        row = (passes.T @ present).toarray()
        both = np.zeros_like(row)
        for part in self.same_sign:
            # An engine's table may stop at the last label that it saw.
            both[: len(part), : len(part)] += part
        np.fill_diagonal(both, row.diagonal())
        return Sharing(both=both, row=row)
