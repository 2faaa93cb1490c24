"""scikit-learn's own checks run on the shipped estimators wherever their random tables allow.

Those tables have no column of studies. The checks that need one run on stand-ins that add it.
"""

import numpy as np
import pytest
from replicability import BatchReplicabilityEstimator, InputError, Priors, ReplicabilityEstimator
from replicability._data.columns import as_frame
from sklearn.base import clone
from sklearn.utils.estimator_checks import estimator_checks_generator

QUICK = {"engine": "native", "random_state": 0}

# Each row is a study, whose standard error is the first column.
SINGLE = ReplicabilityEstimator(0.1, study=None, se=0, **QUICK)
# Each row is a triplet of one study. That can be fitted, but has no score.
BATCH = BatchReplicabilityEstimator(
    0.1, triplet=0, study=None, predictor=-1, priors=Priors(), **QUICK
)

SINGLE_REFUSES = {
    "se must be positive": [
        "check_estimators_dtypes",
        "check_estimators_fit_returns_self",
        "check_estimators_overwrite_params",
        "check_estimators_pickle",
        "check_n_features_in_after_fitting",
        "check_pipeline_consistency",
        "check_readonly_memmap_input",
    ],
    "at least two usable studies": ["check_fit2d_1sample"],
}
"""The shipped class rightly refuses the tables of these checks, each with this message."""
BATCH_REFUSES = {
    "No triplet has a value": ["check_fit_score_takes_y", "check_pipeline_consistency"],
    "both triplet and predictor": ["check_fit2d_1feature"],
    # These call transform with no outcome.
    "requires y to be passed": [
        "check_dict_unchanged",
        "check_dtype_object",
        "check_estimators_dtypes",
        "check_estimators_pickle",
        "check_f_contiguous_array_estimator",
        "check_fit_idempotent",
        "check_methods_sample_order_invariance",
        "check_methods_subset_invariance",
        "check_transformer_data_not_an_array",
        "check_transformer_general",
    ],
}

FITS_ONE_ROW = {"check_fit2d_1sample"}
"""No labels can make two studies of one row."""
WANTS_A_ROW_FOR_EACH_SAMPLE = {
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
    "check_transformer_data_not_an_array",
    "check_transformer_general",
}
"""`transform` gives a row for each triplet."""


class SuppliesLabels:
    """Two studies take turns, all of one triplet."""

    def _reduce(self, X, y, roles):
        frame = as_frame(X)
        labelled = frame.assign(study=np.arange(len(frame)) // 2 % 2, triplet=0)
        return super()._reduce(labelled, y, roles)


class Single(SuppliesLabels, ReplicabilityEstimator):
    pass


class Batch(SuppliesLabels, BatchReplicabilityEstimator):
    def transform(self, X, y=None):
        """The checks pass no outcome here, and compare results as numbers."""
        frame = super().transform(X, np.cos(np.arange(len(as_frame(X)))))
        return frame.assign(status=frame.status == "ok").astype(float)


def name_of(check):
    return getattr(check, "func", check).__name__


def cases(estimator, keep):
    return [
        pytest.param(instance, check, id=f"{type(instance).__name__}-{name_of(check)}")
        for instance, check in estimator_checks_generator(estimator)
        if keep(name_of(check))
    ]


def refusal(estimator, name):
    refuses = SINGLE_REFUSES if isinstance(estimator, ReplicabilityEstimator) else BATCH_REFUSES
    return next((message for message, names in refuses.items() if name in names), None)


@pytest.mark.parametrize(
    ("estimator", "check"),
    cases(SINGLE, lambda name: not refusal(SINGLE, name))
    + cases(BATCH, lambda name: not refusal(BATCH, name)),
)
def test_shipped_class_passes(estimator, check):
    check(clone(estimator))


@pytest.mark.parametrize(
    ("estimator", "check"),
    cases(SINGLE, lambda name: refusal(SINGLE, name))
    + cases(BATCH, lambda name: refusal(BATCH, name)),
)
def test_other_checks_give_the_shipped_class_bad_input(estimator, check):
    with pytest.raises((InputError, AssertionError)) as raised:
        check(clone(estimator))
    # A check that expects another message raises its own error from ours.
    error = raised.value.__cause__ or raised.value
    assert isinstance(error, InputError)
    assert refusal(estimator, name_of(check)) in str(error)


@pytest.mark.parametrize(
    ("estimator", "check"),
    cases(Single(0.1, predictor=0, **QUICK), lambda name: name not in FITS_ONE_ROW)
    + cases(
        Batch(0.1, predictor=0, priors=Priors(), **QUICK),
        lambda name: name not in WANTS_A_ROW_FOR_EACH_SAMPLE,
    ),
)
def test_stand_in_passes(estimator, check):
    check(clone(estimator))
