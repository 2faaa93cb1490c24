"""The regression test agrees with metafor, and with its own likelihood written out in matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from replicability import InputError
from replicability.classical import small_study_test
from replicability.datasets import load_bcg

# From metafor 4.8-0, with a threshold of 1e-12:
#   r <- regtest(rma(estimate, sei = se)); p <- predict(r$fit, newmods = min(se))
#   c(r$zval, r$pval, r$est, r$ci.ub, r$fit$tau2, p$pred, p$se)
BCG = (-0.803329, 0.421785, -0.510432, 0.0973601, 0.308249, -0.558471, 0.263482)
SETS = {
    "lau1992": (-1.48616, 0.137236, -0.200071, -0.0661449, 0.00694498, -0.218415, 0.0606576),
    "egger2001": (-4.66863, 3.0321e-06, 0.0419175, 0.244282, 0.0116387, -0.00512009, 0.0979468),
    "nielweise2007": (-1.36888, 0.171036, -0.13312, 1.13001, 0, -0.592802, 0.353512),
    "linde2005": (3.37153, 0.000747528, -0.0103183, 0.649372, 0.267592, 0.460317, 0.219656),
    "lee2004": (-1.61011, 0.107374, 0.016549, 0.918612, 0.254697, -0.351893, 0.266352),
    "laopaiboon2015": (0.00707559, 0.994355, 0.105546, 1.82871, 0.951926, 0.107264, 0.659038),
    "lehmann2018": (2.56158, 0.0104198, -0.0358832, 0.167649, 0.0939591, 0.0013535, 0.0908677),
    "molloy2014": (1.02173, 0.306911, 0.0790062, 0.226599, 0.00740119, 0.110613, 0.0487278),
    "mcdaniel1994": (3.1922, 0.00141195, 0.129368, 0.203575, 0.0293766, 0.143811, 0.0338779),
}


def as_metafor(test):
    upper = test.limit + 1.959964 * test.limit_se
    return test.z, test.p, test.limit, upper, test.tau2, test.most_precise, test.most_precise_se


def test_bcg_agrees_with_metafor():
    bcg = load_bcg()
    assert_allclose(as_metafor(small_study_test(bcg.log_risk_ratio, bcg.se)), BCG, rtol=1e-5)


def test_sets_of_unequal_size_agree_with_metafor_in_one_call(shared):
    table = pd.read_csv(shared / "data" / "metadat_sets.csv").pivot(index="set", columns="study")
    found = small_study_test(table.estimate.loc[list(SETS)], table.se.loc[list(SETS)])
    assert_allclose(np.transpose(as_metafor(found)), list(SETS.values()), rtol=1e-5, atol=1e-9)


def deviance(y, se, tau2):
    design, weights = np.column_stack([np.ones_like(se), se]), 1 / (se**2 + tau2)
    information = design.T * weights @ design
    residuals = y - design @ np.linalg.solve(information, design.T * weights @ y)
    return weights @ residuals**2 - np.log(weights).sum() + np.linalg.slogdet(information)[1]


def test_no_other_tau_is_more_likely():
    random = np.random.default_rng(0)
    for count in random.integers(3, 9, 150):
        se = random.lognormal(0, random.choice([0.1, 1, 3]), count)
        y = random.standard_t(2, count) * np.hypot(se, random.lognormal(0, 2))
        best = min(deviance(y, se, tau2) for tau2 in [0, *np.geomspace(1e-6, 1e10, 100)])
        assert deviance(y, se, small_study_test(y, se).tau2) <= best + 1e-6


@pytest.mark.parametrize("unit", [1e-100, -1, 1e100])
def test_the_unit_changes_no_test(unit):
    bcg = load_bcg()
    test = small_study_test(bcg.log_risk_ratio * unit, bcg.se * abs(unit))
    assert_allclose([test.z * np.sign(unit), test.p, test.limit / unit], BCG[:3], rtol=1e-5)


@pytest.mark.parametrize(
    "se", [[0.1] * 4, [0.1, 0.2, np.nan, np.nan], [0.3, 0.1 + 0.2, 0.3, 0.3], [np.nan] * 4]
)
def test_no_line_is_defined_without_three_studies_of_unequal_size(se):
    studies, *fields = small_study_test([0.1, 0.5, 0.2, 0.9], se)
    assert studies == np.isfinite(se).sum()
    assert np.isnan(fields).all()


def test_a_wrong_error_is_named():
    with pytest.raises(InputError, match="se must be finite and above 0"):
        small_study_test([1, 2, 3], [1, 0, 2])
