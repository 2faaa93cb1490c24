"""This is the report on one triplet of a batch, under the mixture."""

from collections.abc import Mapping, Sequence
from functools import partial

from replicability import plots
from replicability._utils.messages import quoted
from replicability._wording.batch import learned_from
from replicability._wording.designs import design_notes
from replicability._wording.explanation import Explanation, allele_note
from replicability._wording.notes import pooled_note
from replicability._wording.phrases import percent, quorum
from replicability._wording.scale import Scale
from replicability.plots._forest import forest_size
from replicability.plots._style import SIZE
from replicability.report._batch_methods import FRAMEWORK, MIXTURE, closing
from replicability.report._listing import name_of
from replicability.report._page import picture, render


def explanation_report(
    model: Explanation, title: str, stops: Mapping[str, float], sides: Sequence[str] | None
) -> str:
    scale, eps, studies = Scale.of(model.measure_), float(model.eps_.flat[0]), model.studies_
    used, unused = studies[studies["used"]], studies[~studies["used"]]
    pictures = [
        picture(
            "Each study's effect with its 95% interval, from its own data (black, and in numbers) "
            "and after shrinkage (blue). Effects in the grey band are too small to matter.",
            partial(plots.forest, model, sides=sides),
            forest_size(model),
        ),
        picture(
            "How many of the studies agree. The verdict uses the row in bold.",
            partial(plots.table_by_k, model),
            (SIZE[0], 1.2 + 0.26 * min(len(used) - 1, 13)),
        ),
        picture(
            "How the answers depend on the smallest effect that matters.",
            partial(plots.eps_curves, model),
        ),
    ]
    shrunken = {
        name_of(study): "{} ({} to {})".format(
            *scale.numbers([row["effect_mean"], row["effect_lower"], row["effect_upper"]])
        )
        + f"; wrong in sign, or zero: {percent(row['lfsr'])}"
        for study, row in used.iterrows()
    }
    prior = f"{MIXTURE} {learned_from(model._batch, 'effect')}"
    methods = [
        f"We assessed the replicability of {name_of(model.triplet)} with {FRAMEWORK}, as one of a "
        "batch of effects.",
        f"It replicated if {quorum(model._headline_k(), len(used))} truly passed the threshold of "
        f"practical relevance, {scale.eps_label(eps)}, in one direction.",
        f"The probabilities are those of the posterior under {prior}.",
        *closing(model._batch, "effect", "native"),
    ]
    return render(
        {label: model._story(value) for label, value in stops.items()},
        scale.eps_label(eps),
        title=title,
        pictures=pictures,
        notes=[
            f"{len(used)} studies.",
            *allele_note(model._data),
            *design_notes(model._data.estimand, model._data.levels),
            *(
                f"Study {quoted(study)} is left out: {why}."
                for study, why in unused["reason"].items()
            ),
            pooled_note(model._job.studies, scale),
        ],
        tables={f"Each study's {scale.noun} after shrinkage, with its 95% interval": shrunken},
        methods=" ".join(methods),
    )
