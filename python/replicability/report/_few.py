"""A few dozen effects have a report of one table, with each one's estimate and verdict."""

from functools import partial

import pandas as pd

from replicability import plots
from replicability._models.eps_ladder import STEPS
from replicability._utils.messages import quoted
from replicability._wording.answers import Story
from replicability._wording.batch import verdict_counts
from replicability._wording.explanation import verdict_tables
from replicability.plots._digest import effects_size
from replicability.report import _listing as listing
from replicability.report._batch_methods import methods_of_few, notes
from replicability.report._findings import Findings
from replicability.report._page import picture, prior_rows, render


def few_report(found: Findings, title: str) -> str:
    digest, scale = found.digest, found.scale
    steps = (1.0,) if digest.ladder is None else STEPS
    tables = verdict_tables(found.batch, found.find(digest.top.index), found.measure, steps)
    original = found.batch.original
    claim = "" if original is None else f" Study {quoted(original)} only sets the direction."
    stories = {
        found.eps_label(step): Story(
            verdict_counts(table["kind"]), [], found.criterion(step) + claim
        )
        for step, table in zip(steps, tables, strict=True)
    }
    table = _best_first(tables[steps.index(1)])

    pictures = []
    if table["estimate"].notna().any():
        caption = f"Each underlying {scale.noun} with its 95% interval, and a new study's range."
        draw = partial(plots.underlying_effects, table, eps=digest.eps, measure=found.measure)
        pictures.append(picture(caption, draw, effects_size(len(table))))
    # The table has room for one word, and these verdicts need their reasons.
    plain = table["kind"].isin(["replicates", "no_effect"])
    remarkable = table[~plain | ~table["converged"]]
    reasons = [f"{listing.name_of(id)}: {text}" for id, text in remarkable["verdict"].items()]
    return render(
        stories,
        found.eps_label(1),
        title=title,
        warning=found.warning,
        listing=listing.of_verdicts(table, scale),
        lists={"The other verdicts in full": reasons} if reasons else {},
        pictures=pictures,
        notes=notes(found),
        tables={"Priors": prior_rows(found.batch.priors_, found.noun)},
        methods=methods_of_few(found),
    )


def _best_first(table: pd.DataFrame) -> pd.DataFrame:
    """Probabilities that read the same are ordered by the size of the effect."""
    keys = pd.DataFrame(
        {
            "replicates": (table["kind"] == "replicates").to_numpy(),
            "probability": table["probability"].round(2).to_numpy(),
            "size": table["estimate"].abs().to_numpy(),
        }
    )
    return table.iloc[keys.sort_values(list(keys.columns), ascending=False).index]
