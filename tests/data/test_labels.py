"""Arrow's strings and tuples serve as well as plain text."""

import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from replicability import (
    BatchReplicabilityEstimator,
    Priors,
    ReplicabilityEstimator,
    replication_probabilities,
)
from replicability.datasets import simulate_eqtl

ROWS = simulate_eqtl(3, random_state=0)
TEXT = ROWS.assign(
    study=ROWS.study.astype(str),
    x=(ROWS.x > 0).map({True: "treated", False: "control"}).where(ROWS.index != 3),
    batch=ROWS.index.map(lambda row: "abc"[row % 3]),
).astype(dict.fromkeys(["study", "x", "batch"], object))
SETTINGS = {"outcome": "y", "engine": "native", "random_state": 0, "priors": Priors()}


@pytest.mark.parametrize(
    "dtype",
    [
        pd.ArrowDtype(pa.string()),
        pd.ArrowDtype(pa.large_string()),
        pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string())),
        pd.StringDtype("pyarrow"),
    ],
    ids=str,
)
def test_arrow_text_is_text(dtype):
    arrow = TEXT.astype(dict.fromkeys(["study", "x", "batch"], dtype))
    model = ReplicabilityEstimator(0.1, covariates=["batch"], **SETTINGS)
    expected = model.fit(TEXT).probabilities()["pos"]
    xr.testing.assert_equal(model.fit(arrow).probabilities()["pos"], expected)
    assert model.levels_ == ("control", "treated")


TUPLES = ROWS.assign(study=[("site", code) for code in ROWS.study.cat.codes])
ORIGINAL = ("site", 1)


def test_a_tuple_can_be_the_original_of_one_effect():
    model = ReplicabilityEstimator(0.1, original=ORIGINAL, metric="cond", **SETTINGS).fit(TUPLES)
    one, every = model.probabilities(original=ORIGINAL), model.probabilities()
    assert one["original"].item() == ORIGINAL
    assert one["cond"].to_numpy().tolist() == every["cond"][1].to_numpy().tolist()
    assert model.score() == every["cond"][1].sel(k=2)


def test_a_tuple_can_be_the_original_of_a_batch():
    settings = SETTINGS | {"analysis": "independent"}
    found = BatchReplicabilityEstimator(0.1, original=ORIGINAL, **settings).fit(TUPLES)
    plain = BatchReplicabilityEstimator(0.1, original=ROWS.study.cat.categories[1], **settings)
    result = found.probabilities(TUPLES)
    assert result["original"].item() == ORIGINAL
    assert result["cond"].to_numpy() == pytest.approx(plain.fit(ROWS).transform(ROWS)["cond"])


def test_a_tuple_can_be_the_original_of_draws():
    columns = pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)])
    draws = pd.DataFrame([[1.0, 1, 0], [0, 1, 0], [1, 0, 0]], columns=columns)
    result = replication_probabilities(draws, eps=0.5, k=2, original=("a", 2))
    assert (result["original"].item(), result["cond"].item()) == (("a", 2), 0.5)
    with pytest.raises(ValueError, match="no usable study"):
        replication_probabilities(draws.to_numpy(), eps=0.5, original=(0, 1))
