"""The effect sizes agree with `escalc` of metafor 4.8, and reach the sentences and figures."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from replicability import InputError, Ratio, ReplicabilityEstimator, plots
from replicability._models.computed import Recipe
from replicability._utils.measures import FORMULAS
from replicability.classical import effect_sizes
from replicability.report._methods import _continuity_correction, _inputs

STUDIES = pd.DataFrame(
    {
        "study": ["a", "b", "c"],
        "x": [0, 7, 20],
        "n": [12, 45, 20],
        "x2": [3, 9, 11],
        "time2": [15, 30.5, 22],
        "n2": [15, 30, 22],
        "m1": [5.1, 3, 9.4],
        "m2": [4.2, 3.3, 7],
        "s1": [1.2, 0.8, 3],
        "s2": [1.5, 0.9, 2.1],
        "r": [0.6, -0.2, 0.85],
        "t": [2.4, -0.7, 5.1],
    }
).assign(f=lambda table: table.t**2, sign=[1, -1, 0.3])

# Each has its columns, and the yi and vi of the call above it.
ESCALC = {
    # escalc("PR", xi=x, ni=n)
    "proportion": (
        "x n",
        [0.03846153846, 0.1555555556, 0.9761904762],
        [0.002844788348, 0.002919067215, 0.001106791923],
    ),
    # escalc("PLO", xi=x, ni=n)
    "logit_proportion": (
        "x n",
        [-3.218875825, -1.691676011, 3.713572067],
        [2.08, 0.1691729323, 2.048780488],
    ),
    # escalc("IR", xi=x, ti=n)
    "rate": ("x n", [0.04166666667, 0.1555555556, 1], [0.003472222222, 0.003456790123, 0.05]),
    # escalc("IRLN", xi=x, ti=n)
    "log_rate": ("x n", [-3.17805383, -1.860752341, 0], [2, 0.1428571429, 0.05]),
    # escalc("IRR", x1i=x, t1i=n, x2i=x2, t2i=time2)
    "log_rate_ratio": (
        "x n x2 time2",
        [-1.722766598, -0.6402502344, 0.6931471806],
        [2.285714286, 0.253968254, 0.1409090909],
    ),
    # escalc("MN", mi=m1, sdi=s1, ni=n)
    "mean": ("m1 s1 n", [5.1, 3, 9.4], [0.12, 0.01422222222, 0.45]),
    # escalc("MC", m1i=m1, sd1i=s1, m2i=m2, sd2i=s2, ni=n, ri=r)
    "mean_change": ("m1 s1 m2 s2 n r", [0.9, -0.3, 2.4], [0.1275, 0.03862222222, 0.135]),
    # escalc("SMCC", m1i=m1, sd1i=s1, m2i=m2, sd2i=s2, ni=n, ri=r)
    "standardized_change": (
        "m1 s1 m2 s2 n r",
        [0.6766451513, -0.2236554666, 1.402038809],
        [0.1024103609, 0.02277801964, 0.09914282057],
    ),
    # escalc("SMD", ti=t, n1i=n, n2i=n2)
    "hedges_g_from_t": (
        "t n n2",
        [0.9013010836, -0.1632896609, 1.545920502],
        [0.1650434008, 0.05573331231, 0.1239053811],
    ),
    # escalc("SMCC", ti=t, ni=n)
    "standardized_change_from_t": (
        "t n",
        [0.644295056, -0.1025592727, 1.094676649],
        [0.1006298383, 0.02233909338, 0.07995792413],
    ),
    # escalc("ZCOR", ti=t, ni=n)
    "fisher_z_from_t": (
        "t n",
        [0.7002891283, -0.1065472915, 1.017305014],
        [0.1111111111, 0.02380952381, 0.05882352941],
    ),
}
ESCALC |= {
    name.replace("from_t", "from_f"): (f"f{columns[1:]} sign", *values)
    for name, (columns, *values) in ESCALC.items()
    if name.endswith("from_t")
}


@pytest.fixture
def file(tmp_path):
    STUDIES.to_csv(tmp_path / "studies.csv", index=False)
    return tmp_path / "studies.csv"


@pytest.mark.parametrize("name", ESCALC)
def test_functions_and_the_option_agree_with_escalc(name, command, file, tmp_path):
    columns, yi, vi = ESCALC[name]
    labelled = STUDIES.set_index("study")
    found = getattr(effect_sizes, name)(*(labelled[column] for column in columns.split()))
    assert list(found.index) == ["a", "b", "c"]
    assert_allclose(found, np.column_stack([yi, np.sqrt(vi)]), rtol=1e-8)

    effect, out = [name.replace("_", "-"), *columns.split()], tmp_path / "out.csv"
    command("meta", file, "--effect", *effect, "--method", "FE", "--out", out)
    pooled = np.average(yi, weights=1 / np.array(vi))
    assert pd.read_csv(out).estimate.item() == pytest.approx(pooled)


def test_every_function_has_its_formula_and_its_words():
    assert set(FORMULAS) == set(effect_sizes.__all__)
    for kind, formula in FORMULAS.items():
        columns = tuple(f"<{name}>" for name in formula.inputs)
        assert all(name in _inputs(Recipe(kind, columns), None) for name in columns)


def test_proportions_are_shown_as_proportions_and_may_tie():
    table = pd.DataFrame({"study": list("abcde"), "x": [0, 7, 7, 12, 3], "n": [20, 45, 45, 90, 31]})
    effect = ["logit_proportion", "x", "n"]
    model = ReplicabilityEstimator(Ratio(1.5), effect=effect, engine="native", random_state=0)
    assert "a proportion below 0.4." in str(model.fit(table).verdict())
    assert "both cells in 1 study" in _continuity_correction(model._fitted())[0]
    ax = plots.forest(model)
    assert ax.get_xlabel() == "Proportion"
    assert 0.5 in ax.get_xticks()
    assert all(0 < tick < 1 for tick in ax.get_xticks())
    assert "7/45" in [text.get_text() for text in ax.figure.findobj(Text)]


def test_a_test_statistic_has_the_measure_that_it_gives(command, file):
    effect = ["--effect", "hedges-g-from-t", "t", "n", "n2"]
    said = command("fit", file, *effect, "--eps-d", 0.2, "--engine", "native")
    assert "computed as standardised mean differences (Hedges' g)" in said


@pytest.mark.parametrize("kind", ["log-odds-ratio", "log-risk-ratio", "risk-difference"])
def test_four_cells_give_what_sizes_give_and_do_not_pass_for_them(kind, command, tmp_path):
    table = pd.DataFrame({"study": list("abcd"), "ai": [4, 0, 0, 30], "ci": [11, 5, 0, 41]})
    table = table.assign(n_pos=[123, 40, 9, 300], n_neg=[139, 44, 8, 310])
    table = table.assign(bi=table.n_pos - table.ai, di=table.n_neg - table.ci)
    table.to_csv(path := tmp_path / "t.csv", index=False)
    expected = command("meta", path, "--effect", kind, "ai", "n_pos", "ci", "n_neg")
    cells = ["ai", "bi", "ci", "di"]
    assert command("meta", path, "--effect", f"{kind}-from-cells", *cells) == expected
    assert "no events in either group" in expected
    assert f"--effect {kind}-from-cells" in command("meta", path, "--effect", kind, *cells, code=2)


def test_studies_without_information_and_bad_numbers():
    assert effect_sizes.log_rate_ratio(0, 10, 0, 12).isna().all(axis=None)
    assert effect_sizes.standardized_change(2, 1, 1, 1, 10, 1).isna().all(axis=None)
    assert effect_sizes.standardized_change_from_t(3, 2).isna().all(axis=None)
    assert effect_sizes.hedges_g_from_f(0, 10, 10, 0).estimate.item() == 0
    with pytest.raises(InputError, match=r"sign is 0 although f is not \(at 1\)"):
        effect_sizes.fisher_z_from_f([4, 4], 20, [1, 0])
    with pytest.raises(InputError, match="events exceeds n"):
        effect_sizes.proportion(11, 10)
    with pytest.raises(InputError, match="f must be finite and at least 0"):
        effect_sizes.hedges_g_from_f(-1, 10, 10, 1)
