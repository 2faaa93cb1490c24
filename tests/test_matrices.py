from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from replicability import BatchReplicabilityEstimator, Matrices, matrices


@pytest.fixture
def qtl():
    random = np.random.default_rng(0)
    samples = pd.Index([f"s{i}" for i in range(150)])
    genotypes = pd.DataFrame(random.binomial(2, 0.3, (5, 150)), list("abcde"), samples, dtype=float)
    outcomes = pd.DataFrame(random.normal(size=(3, 150)), ["g1", "g2", "g3"], samples)
    outcomes += 0.4 * genotypes.loc["a"]
    genotypes.iloc[1, :7] = outcomes.iloc[2, 5:9] = np.nan
    genotypes.iloc[4, :50] = 0
    covariates = pd.DataFrame(
        {"age": random.normal(size=150), "sex": random.choice(list("fm"), 150)}, samples
    )
    covariates.iloc[60, 0] = np.nan
    pairs = pd.DataFrame({"gene": np.repeat(outcomes.index, 4), "variant": list("abce" * 3)})
    return Matrices(
        genotypes, outcomes, pd.Series(np.repeat(list("XYZ"), 50), samples), pairs, covariates
    )


def scored(data, **settings):
    return (
        BatchReplicabilityEstimator(0.1, random_state=0, **settings).fit(data).probabilities(data)
    )


@pytest.mark.parametrize("robust", [False, True])
def test_matrices_equal_the_long_table(qtl, robust, monkeypatch):
    monkeypatch.setattr(matrices, "VALUES_AT_ONCE", 700)
    long = pd.concat(
        qtl.covariates.assign(
            gene=g, variant=v, study=qtl.study, x=qtl.genotypes.loc[v], y=qtl.outcomes.loc[g]
        )
        for g, v in qtl.pairs.to_numpy()
    )
    expected = scored(
        long, triplet=["gene", "variant"], outcome="y", covariates=["age", "sex"], robust=robust
    )
    xr.testing.assert_identical(scored(qtl, robust=robust), expected)
    assert expected.left_out.sel(gene="g1", variant="e", study="X") == "constant predictor"


def test_samples_are_matched_by_id(qtl):
    genotypes = (
        qtl.genotypes.sample(frac=1, axis=1, random_state=0).assign(stranger=1).astype("Int8")
    )
    moved = replace(
        qtl,
        genotypes=genotypes,
        outcomes=qtl.outcomes.iloc[::-1, ::-1],
        covariates=qtl.covariates[::-1].T,
    )
    xr.testing.assert_identical(scored(moved), scored(qtl))


def test_absent_samples_are_named_and_counted(qtl):
    with pytest.warns(UserWarning, match="outcomes lacks are dropped: 's149'"):
        result = scored(replace(qtl, outcomes=qtl.outcomes.drop(columns="s149")))
    assert result.rows_dropped == scored(qtl).rows_dropped + 12


@pytest.mark.parametrize(
    ("field", "change", "message"),
    [
        ("genotypes", lambda t: t.fillna(-9), "has -9 for 'b' in sample 's0'"),
        ("genotypes", lambda t: t.T, "No sample of study"),
        ("genotypes", lambda t: t.to_numpy(), "sample ids"),
        ("genotypes", lambda t: t.drop(index="c"), "pairs names 'c'"),
        ("outcomes", lambda t: t.fillna(np.inf), "has inf for 'g3'"),
        ("outcomes", lambda t: t.assign(s3="high"), "numbers only"),
        ("outcomes", lambda t: t.rename(columns={"s1": "s0"}), "'s0' names more than one sample"),
        ("study", lambda s: s.rename({"s99": "s0"}), "Sample 's0' is listed twice"),
        ("pairs", lambda t: pd.concat([t, t[:1]]), "given twice"),
    ],
)
def test_bad_input_is_named(qtl, field, change, message):
    with pytest.raises(ValueError, match=message):
        scored(replace(qtl, **{field: change(getattr(qtl, field))}))
