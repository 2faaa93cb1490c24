"""The fitted state of a batch, and the form in which it is saved."""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import pandas as pd
import xarray as xr

from replicability._counting import PATTERNS
from replicability._data.correlation import CorrelationSource, check_correlation, for_labels
from replicability._data.design import Estimand
from replicability._data.studies import Studies
from replicability._mixture import format_1
from replicability._mixture.prior import MixturePrior
from replicability._mixture.sample import Sample
from replicability._models.batch_results import after_headline
from replicability._models.fitted import Features, Fit
from replicability.priors import Priors


@dataclass(frozen=True, kw_only=True, eq=False)
class BatchFit(Fit):
    """A batch keeps what it learned, and no results: each call scores the triplets it is given."""

    priors: Priors
    """The Student-t model has these."""
    priors_were_set: bool
    """Then "auto" is the Student-t model, even if the setting is changed after the fit."""
    mixture: MixturePrior | None
    mixture_sample: Sample | format_1.Unsolved | None
    """Under another analysis, the mixture is learned from this on first use. Then it is dropped."""
    correlation_source: CorrelationSource
    given_correlation: float | pd.DataFrame | None
    """A number or a labelled matrix also speaks of studies that `fit` did not see."""
    selected_in: Hashable
    """The mixture was learned from this study's hits, if it is not None."""
    objection: str | None
    """The data were selected, and this says why no mixture may be learned from them."""
    is_borrowed: bool = False
    """It was learned from other data than those that a command or a run scores with it."""
    outcome_name: Hashable
    """A later X that comes without y holds the outcome under the name that y had."""
    columns_out: tuple[str, ...]
    """`transform` has these columns."""

    @property
    def has_mixture(self) -> bool:
        """A batch that is too small has none, and cannot learn one."""
        return self.mixture is not None or self.mixture_sample is not None

    @property
    def learned_from(self) -> str:
        """A result records where its priors came from."""
        if self.is_borrowed:
            return "other data"
        return "the data" if self.selected_in is None else "the hits of one study"

    def with_correlation(self, studies: Studies) -> Studies:
        """The studies get the correlation of their errors, by their labels."""
        if self.given_correlation is not None:
            correlation = check_correlation(self.given_correlation, studies)
        else:
            correlation = None if studies.from_rows else self.error_correlation
        return studies.with_correlation(for_labels(correlation, studies.labels))

    def fingerprint(self) -> str:
        """Two fits with the same one give the same answers, apart from their seeds."""
        parts = [self.mixture or self.mixture_sample]
        learned = [part.to_dataset().to_dict() for part in parts if part is not None]
        matrix = None if self.error_correlation is None else self.error_correlation.to_dict()
        described = repr([learned, matrix, self.priors, self.priors_were_set])
        return hashlib.sha256(described.encode()).hexdigest()

    def to_saved(self) -> dict[str, Any]:
        parts = {"mixture_": self.mixture, "mixture_sample_": self.mixture_sample}
        return super().to_saved() | {
            "priors_": self.priors,
            "priors_were_set_": self.priors_were_set,
            "correlation_source_": self.correlation_source.value,
            "given_correlation_": self.given_correlation,
            "selected_in_": self.selected_in,
            "objection_": self.objection,
            "is_borrowed_": self.is_borrowed,
            "outcome_name_": self.outcome_name,
            "columns_out_": list(self.columns_out),
            **{name: None if part is None else part.to_dataset() for name, part in parts.items()},
        }

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any], settings: Mapping[str, Any]) -> Self:
        if "correlation_source_" not in saved:
            saved = _from_format_1(saved, settings)
        mixture, sample = saved["mixture_"], saved["mixture_sample_"]
        return cls(
            seed=saved["seed_"],
            features=Features.from_saved(saved),
            error_correlation=saved["error_correlation_"],
            levels=saved.get("levels_", ()),
            estimand=Estimand.from_plain(saved.get("estimand_")),
            priors=saved["priors_"],
            priors_were_set=saved["priors_were_set_"],
            mixture=None if mixture is None else MixturePrior.from_dataset(mixture),
            mixture_sample=None if sample is None else _sample(sample),
            correlation_source=CorrelationSource(saved["correlation_source_"]),
            given_correlation=given_correlation(saved["given_correlation_"]),
            selected_in=saved.get("selected_in_"),
            objection=saved.get("objection_"),
            is_borrowed=saved.get("is_borrowed_", False),
            outcome_name=saved["outcome_name_"],
            columns_out=tuple(saved["columns_out_"]),
        )


def given_correlation(setting: object) -> float | pd.DataFrame | None:
    """The result is a copy of an `error_correlation` setting, if it can apply to other studies."""
    if isinstance(setting, pd.DataFrame):
        return setting.copy()
    return float(setting) if isinstance(setting, Real) else None


def _sample(stored: xr.Dataset) -> Sample | format_1.Unsolved:
    return Sample.from_dataset(stored) if "weight" in stored else format_1.Unsolved(stored)


def _from_format_1(saved: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    setting, solved = settings["error_correlation"], saved.get("mixture_")
    source = CorrelationSource.of_format_1(setting, saved["error_correlation_"])
    return {
        **saved,
        "mixture_": None if solved is None else format_1.migrate(solved).to_dataset(),
        "mixture_sample_": saved["mixture_sample_"] if solved is None else None,
        "priors_were_set_": settings["priors"] is not None,
        "correlation_source_": source.value,
        "given_correlation_": setting,
        "columns_out_": _with_patterns(saved["columns_out_"]),
    }


def _with_patterns(columns: Sequence[str]) -> list[str]:
    """Format 1 lists no `specific` or `opposite`. Like `draws`, they have a column for each eps."""
    suffixes = [name.removeprefix("draws") for name in columns if name.startswith("draws")]
    names = [name + part for name in PATTERNS for part in ("", "_mcse")]
    place = after_headline(columns)
    added = [name + suffix for name in names for suffix in suffixes]
    return [*columns[:place], *added, *columns[place:]]
