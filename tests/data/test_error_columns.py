"""A column that is not what it is read as is stopped, where the table shows it."""

import numpy as np
import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator
from replicability._data.error_columns import kind_of
from replicability._data.sources import Roles
from replicability._data.tables import reduce_table
from replicability.genome import StudyFiles
from scipy import stats

RANDOM = np.random.default_rng(0)
SE = RANDOM.uniform(0.1, 0.4, 200)
EFFECT = RANDOM.normal(0, 0.3, 200) + RANDOM.normal(0, SE)
P = 2 * stats.norm.sf(abs(EFFECT / SE))


def reduce(allow=(), **columns):
    """The first column is named in the role that the second word of its key gives."""
    (key, values), *others = columns.items()
    name, _, part = key.rpartition("_as_")
    table = pd.DataFrame({"study": range(200), "d": EFFECT, name: values, **dict(others)})
    roles = Roles("study", outcome="d", allow=frozenset(allow), **{part: name})
    return reduce_table(table.head(8), None, roles, 1).studies


@pytest.mark.parametrize("name", ["vi", "var", "Variance", "var_d", "pval", "P.Value", "padj", "z"])
def test_a_name_shows_the_mistake(name):
    with pytest.raises(ValueError, match=f"Column '{name}' is read as the standard errors"):
        reduce(**{f"{name}_as_se": SE})
    assert len(reduce(["error-column"], **{f"{name}_as_se": SE}).se) == 8


def test_errors_are_no_variances():
    with pytest.raises(ValueError, match=r"'sei' is read as the variances.*--se \(se=\)"):
        reduce(sei_as_variance=SE)


def test_names_of_errors_pass():
    names = ["SE", "Std. Error", "lfcSE", "slope_se", "LOG(OR)_SE", "se_fiso", "sqrt_vi", "var_se"]
    assert {kind_of(name) for name in names} == {"se"}
    assert {kind_of(name) for name in ("sigma", "sd", "s", "se2", "variant", 3)} == {None}


@pytest.mark.parametrize("witness", [{"p": P.round(3)}, {"t": EFFECT / SE}, {"StdErr": SE}])
def test_another_column_shows_the_mistake(witness):
    with pytest.raises(ValueError, match=r"'se' is read as .* it holds variances.*--variance"):
        reduce(se_as_se=SE**2, **witness)
    with pytest.raises(ValueError, match="it holds standard errors"):
        reduce(spread_as_variance=SE, **witness)
    np.testing.assert_allclose(np.sort(reduce(se_as_se=SE, **witness).se), np.sort(SE[:8]))


@pytest.mark.parametrize("unrelated", [P[::-1], "<.001", np.nan, 0.0])
def test_a_column_that_shows_nothing_stops_nothing(unrelated):
    assert len(reduce(se_as_se=SE, p=unrelated).se) == 8


def test_the_command_sees_columns_that_were_not_named(command, tmp_path):
    table = pd.DataFrame({"study": range(200), "estimate": EFFECT, "s2": SE**2, "p": P})
    table.to_csv(path := tmp_path / "studies.csv", index=False)
    assert "column 'p' shows that it holds variances" in command("meta", path, "--se", "s2", code=2)
    assert "Pooled" in command("meta", path, "--variance", "s2")


def read(table, tmp_path, **settings):
    for study in "ab":
        table.rename(index="g{}".format).to_csv(tmp_path / study)
    files = StudyFiles({study: tmp_path / study for study in "ab"}, **settings)
    return BatchReplicabilityEstimator(0.1).reduce(files).studies


def test_limmas_thresholded_test_is_stopped(tmp_path):
    table = pd.DataFrame({"logFC": EFFECT, "AveExpr": 5.0, "t": (EFFECT / SE).round(2)})
    assert len(read(table, tmp_path).triplets) == 200
    beyond = np.sign(EFFECT) * np.maximum(abs(EFFECT) - np.log2(1.1), 0)
    with pytest.raises(ValueError, match="topTreat"):
        read(table.assign(t=beyond / SE), tmp_path)


@pytest.mark.parametrize("tool", ["limma", "edgeR"])
def test_a_t_on_few_degrees_of_freedom_keeps_its_p_value(tool, tmp_path):
    t = EFFECT / SE
    p = 2 * stats.t.sf(abs(t), 8)
    columns = {
        "limma": {"AveExpr": 5.0, "t": t, "P.Value": p},
        "edgeR": {"logCPM": 5.0, "F": t**2, "PValue": p},
    }
    studies = read(pd.DataFrame({"logFC": EFFECT} | columns[tool]), tmp_path)
    found = np.sort(abs(studies.estimate / studies.se)[studies.study == 0])
    expected = np.sort(np.where(p < 0.5, stats.norm.isf(p / 2), abs(t)))
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_deseq2s_shrunken_estimates_are_stopped(tmp_path):
    table = pd.DataFrame({"baseMean": 9.0, "log2FoldChange": EFFECT, "lfcSE": SE, "pvalue": P})
    assert len(read(table, tmp_path).triplets) == 200
    kept = 0.3**2 / (0.3**2 + SE**2)
    shrunken = table.assign(log2FoldChange=kept * EFFECT, lfcSE=np.sqrt(kept) * SE)
    for wrong in (shrunken, shrunken.rename(columns={"pvalue": "svalue"})):
        with pytest.raises(ValueError, match="lfcShrink"):
            read(wrong, tmp_path)
    with pytest.raises(ValueError, match=r"'pvalue' is read as the standard errors.*--columns"):
        read(table, tmp_path, column_names={"se": "pvalue"})
