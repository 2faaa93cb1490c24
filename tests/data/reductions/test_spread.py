"""One effect gets robust errors where the ordinary ones are clearly too small, and only there."""

import numpy as np
import pandas as pd
import pytest
from replicability import ReplicabilityEstimator
from replicability._data.design import Design
from replicability._data.sources import Roles
from replicability._data.tables import reduce_table


def project(random, arms=(20, 100), sds=(3, 1), sites=3, noise="normal"):
    x = np.tile(np.repeat([1.0, 0.0], arms), sites)
    y = np.where(x, *sds) * getattr(random, noise)(size=len(x))
    return pd.DataFrame({"study": np.repeat(range(sites), sum(arms)), "x": x, "y": y})


def share_robust(design, **world):
    random = np.random.default_rng(0)
    roles = Roles("study", "x", "y", robust_if_needed=True, design=design)
    fits = (reduce_table(project(random, **world), None, roles, 1) for _ in range(30))
    return np.mean([fit.estimand.needed_robust for fit in fits])


@pytest.mark.parametrize("design", [Design(), Design(standardize=True)])
def test_only_a_small_arm_with_the_larger_spread_needs_them(design):
    assert share_robust(design) == 1
    assert share_robust(design, arms=(60, 60)) == 0
    assert share_robust(design, sds=(1, 3)) == 0
    assert share_robust(design, arms=(2, 6)) == 0
    assert share_robust(design, sds=(1, 1), arms=(5, 30), noise="exponential") < 0.1


def test_the_fit_is_the_robust_one_and_says_so(command, tmp_path):
    table = project(np.random.default_rng(0))
    fits = {
        robust: ReplicabilityEstimator(0.2, outcome="y", robust=robust, engine="native", mcse=0.05)
        .fit(table)
        .studies_
        for robust in (None, True, False)
    }
    pd.testing.assert_frame_equal(fits[None], fits[True])
    assert (fits[None]["se"] > 1.3 * fits[False]["se"]).all()

    table.to_csv(path := tmp_path / "rows.csv")
    words = ["fit", path, "--eps", 0.2, "--engine", "native", "--mcse", 0.05]
    printed = command(*words, "--save", tmp_path / "fit.nc")
    assert "(HC2) ones were used" in printed
    assert command("fit", tmp_path / "fit.nc") == printed
    assert "(HC2) ones were used" in command("meta", path)
    assert "HC2" not in command(*words, "--no-robust")
