"""A batch's summary and its report share these sentences."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from replicability._data.correlation import MAX_CORRELATED, CorrelationSource
from replicability._mixture.errors import LEAST_NULLS
from replicability._models.clear_effects import CLEAR_Z, ClearEffects
from replicability._models.many_effects import ManyEffects
from replicability._utils.messages import quoted
from replicability._wording.scale import Scale

ANALYSES = {
    "mixture": "learns from the whole batch how common effects are, and in which studies",
    "hierarchical": "is the Student-t model, which assumes that each effect has a generative one",
    "independent": "takes each study alone",
    "prior": "ignores the data",
}
KINDS = {
    "replicates": ("replicates", "replicate"),
    "no_effect": ("shows no effect of practical size", "show no effect of practical size"),
    "does_not_replicate": ("does not replicate", "do not replicate"),
    "reversed": ("is reversed", "are reversed"),
    "conflict": ("has studies that conflict", "have studies that conflict"),
    "rests_on_one_study": ("rests on one study", "rest on one study"),
    "rests_on_small_studies": ("rests on small studies", "rest on small studies"),
    "too_weak": ("is too weak to say", "are too weak to say"),
    "uncertain": ("is uncertain", "are uncertain"),
    "no_verdict": ("has no verdict", "have no verdict"),
}
"""A kind of verdict is said of one effect, and of several."""
GROUP_NOUNS = ("gene", "phenotype", "transcript", "protein", "trait", "variant", "region")
KIND_NAMES = {kind: kind.replace("_", " ") for kind in KINDS}
_WHY_NONE = {
    CorrelationSource.OFF: "as was asked",
    CorrelationSource.ROWS: "since each study has rows of its own",
    CorrelationSource.TOO_MANY_STUDIES: f"since there are over {MAX_CORRELATED} studies",
    CorrelationSource.TOO_FEW_NULLS: (
        f"since estimating one takes {LEAST_NULLS} {{noun}}s that look null in two studies"
    ),
    CorrelationSource.SELECTED: (
        "since selected hits cannot show one. If studies share people, give their correlation"
    ),
    CorrelationSource.NOT_CLEAR: "since the data show none clearly",
}


def analysis_note(analysis: str) -> str:
    return f"The analysis is {analysis}: it {ANALYSES[analysis]}."


def group_noun(by: Sequence[Hashable]) -> str:
    """The rows of a list by gene are called by their column, if its name says what they are."""
    words = str(by[0]).lower().replace("_", " ").split() if len(by) == 1 else []
    return next((noun for noun in GROUP_NOUNS if noun in words), "group")


def learned_from(batch: ManyEffects, noun: str, *, was_fitted_here: bool = False) -> str:
    """These words say which data taught the batch its priors."""
    fit = batch._fitted()
    data = f"the {noun}s that the batch was fitted to"
    if fit.is_borrowed:
        data = "a separate set of tests"
    elif was_fitted_here:
        data = f"these {noun}s"
    given = f", given that study {quoted(fit.selected_in)} selected them"
    return f"from {data}{'' if fit.selected_in is None else given}"


def selection_caution(batch: ManyEffects) -> list[str]:
    """The user may have allowed a mixture to be learned from hits, but readers must know."""
    fit = batch._fitted()
    caution = (
        "The prior was learned from what look like selected hits. If they are, the probabilities "
        "are too high, and far more discoveries may be false than the rate says."
    )
    return [caution] if fit.objection and fit.mixture is not None else []


def verdict_counts(kinds: "pd.Series[str]") -> str:
    """The effects that replicate come first, even if there are none."""
    counts = kinds.value_counts().reindex(list(KINDS), fill_value=0)
    found, rest = counts["replicates"], counts.drop("replicates")
    subject = f"{found or 'None'} of the {len(kinds)} effect{'s' * (len(kinds) > 1)}"
    headline = f"{subject} {KINDS['replicates'][int(found > 1)]}."
    parts = [f"{count} {KINDS[str(kind)][count > 1]}" for kind, count in rest.items() if count]
    if not parts:
        return headline
    others = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    return f"{headline} Of {'the others' if found else 'them'}, {others}."


def hidden_effects_note(clear: ClearEffects, eps: float | None, scale: Scale) -> str:
    """The note is for an eps that exceeds nearly every clear effect. None is each one's own."""
    median, which = clear.median_over_eps, f"{clear.below_eps:,} of the {clear.count:,}"
    if clear.below_eps == clear.count:
        which = f"all {clear.count:,}"
    if eps is None:
        subject, typical = "eps", f"{median:.1g} times eps"
    else:
        subject, typical = (
            f"eps ({scale.eps_label(eps)})",
            scale.bound(float(f"{median * eps:.2g}")),
        )
    return (
        f"The threshold {subject} is larger than {which} clear effects (those at least {CLEAR_Z:g} "
        f"standard errors from none). Their median size is about {typical}. They are real, but "
        "count here as too small to matter. If effects of that size do matter, lower eps."
    )


def correlation_advice(source: CorrelationSource) -> list[str]:
    advice = "If studies share people, give their correlation."
    return [advice] if source is CorrelationSource.TOO_FEW_NULLS else []


def correlation_note(
    matrix: pd.DataFrame | None, source: CorrelationSource, noun: str = "triplet"
) -> str:
    """The note says which correlation of the errors was applied, or why none was."""
    if matrix is None or len(matrix) < 2:
        reason = _WHY_NONE.get(source, "since there is one study").format(noun=noun)
        return f"No correlation between the studies' errors was applied, {reason}."
    origin = "estimated from the data" if source is CorrelationSource.ESTIMATED else "as given"
    first, second = np.triu_indices(len(matrix), 1)
    pairs = matrix.to_numpy()[first, second]
    least, median, greatest = (f"{value:.2f}" for value in np.quantile(pairs, [0, 0.5, 1]))
    if least == greatest:
        return f"The studies' errors were taken to have a correlation of {median}, {origin}."
    strongest = abs(pairs).argmax()
    one, other = matrix.index[[first[strongest], second[strongest]]]
    return (
        f"The studies' errors were taken to have correlations from {least} to {greatest} "
        f"(median {median}), {origin}. The strongest is between {quoted(one)} and {quoted(other)}."
    )
