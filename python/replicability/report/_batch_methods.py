"""A batch's methods paragraph says what was done to which data, in words for a paper."""

from replicability._engines.evidence import LIKELY
from replicability._models.many_effects import ManyEffects
from replicability._utils.messages import quoted
from replicability._wording.batch import correlation_note, selection_caution
from replicability._wording.designs import design_notes
from replicability.priors import Priors
from replicability.report._findings import Findings
from replicability.report._page import software

FRAMEWORK = "the Bayesian framework of Alongi, Altoè and Parmigiani (2026)"
MIXTURE = (
    "a mixture prior over no effect, multivariate normal effects and effects in subsets of the "
    "studies, learned by marginal likelihood"
)


def notes(found: Findings) -> list[str]:
    """The notes account for what was read. The headline has the counts of what was found."""
    digest = found.digest
    told = ("triplets", "discoveries", "status ok")
    counts = {
        name.replace("triplet", found.noun).replace("_", " "): count
        for name, count in sorted(found.counts.items())
        if not name.startswith(told) or name.startswith("triplets ")
    }
    return [
        f"{digest.total:,} {found.noun}s in {len(digest.specific_to):,} studies.",
        *(f"{name[0].upper()}{name[1:]}: {count:,}." for name, count in counts.items()),
    ]


def methods(found: Findings) -> str:
    batch, analysis = found.batch, found.digest.analysis
    mixture = f"{MIXTURE} {found.learned_from}"
    models = {
        "mixture": f"The probabilities are those of the posterior under {mixture}.",
        "hierarchical": _student_t(found),
        "independent": "Each study was taken alone, with a flat prior.",
        "prior": f"{_student_t(found)} The probabilities are those of these priors, without data.",
    }
    sentences = [*_opening(found), models[analysis]]
    if analysis != "mixture":
        sentences.append("The counts of patterns leave out triplets with weak evidence.")
    if found.fdr is not None:
        if analysis != "mixture":
            sentences.append(f"The discovery list used the posterior under {mixture}.")
        sentences += _list(found)
    engine = "stan" if batch.engine == "stan" and analysis == "hierarchical" else "native"
    return " ".join([*sentences, *closing(batch, found.noun, engine)])


def methods_of_few(found: Findings) -> str:
    original = found.batch.original
    sentences = [
        *_opening(found),
        _student_t(found),
        f"A verdict that an effect replicates required a posterior probability of at least "
        f"{LIKELY:.0%}, that its direction be significant without its strongest study (one-sided "
        "5%), and that it not be explained by small-study effects.",
    ]
    if original is not None:
        sentences.append(
            f"Where study {quoted(original)} took part, it set the direction and was not counted "
            "as evidence."
        )
    sentences.append("Each verdict stands alone, with no correction for their number.")
    return " ".join([*sentences, *closing(found.batch, found.noun, "native")])


def closing(batch: ManyEffects, noun: str, engine: str) -> list[str]:
    return [
        *selection_caution(batch),
        correlation_note(batch.error_correlation_, batch._fitted().correlation_source, noun),
        f"Each probability has a Monte Carlo standard error of at most {batch.mcse:g}.",
        software(engine, batch.random_state),
    ]


def _opening(found: Findings) -> list[str]:
    digest = found.digest
    return [
        f"We assessed the replicability of {digest.total:,} effects in {len(digest.specific_to):,} "
        f"studies with {FRAMEWORK}.",
        f"The threshold of practical relevance (eps) was {found.eps_label(1)}, and an effect "
        f"replicated if {found.enough} truly passed it in one direction.",
        *design_notes(found.batch._fitted().estimand, found.batch.levels_),
    ]


def _student_t(found: Findings) -> str:
    source = f"learned by empirical Bayes {found.learned_from}"
    if isinstance(found.batch.priors, Priors):
        source = "set by us where stated, and otherwise scaled from each effect's data"
    return f"We fitted a Student-t hierarchical model to each effect. Priors were {source}."


def _list(found: Findings) -> list[str]:
    rule = (
        "were ranked by their probability of replicating, and the discoveries were the longest "
        f"list whose mean probability of error was at most {100 * (found.fdr or 0):g}%"
    )
    if found.groups is None:
        return [
            f"The {found.noun}s {rule}.",
            f"That rate counts {found.noun}s, not genes or independent signals.",
        ]
    group, weights = found.group_noun, "the triplets' weights"
    if found.digest.genes_have_own_weights:
        weights = f"weights learned from these {group}s"
    return [
        f"A {group} replicated if at least one of its triplets did. Its probability came from the "
        f"mean of their Bayes factors under each component, with {weights}.",
        f"The {len(found.groups):,} {group}s {rule}.",
    ]
