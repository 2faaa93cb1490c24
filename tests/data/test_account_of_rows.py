"""A single fit says what became of each study's rows."""

import json

import numpy as np
from replicability import ReplicabilityEstimator
from replicability.datasets import simulate_eqtl


def test_every_row_of_a_single_fit_is_accounted_for(command, tmp_path):
    rows = simulate_eqtl(1, [40, 30, 20], random_state=0)
    rows["study"] = np.repeat([*"abc"], [40, 30, 20])
    rows.loc[:4, "y"] = np.nan
    rows.loc[70:, "x"] = 1
    rows.to_csv(path := tmp_path / "rows.csv")
    out, saved = tmp_path / "out.json", tmp_path / "fit.nc"
    printed = command(
        "fit", path, "--eps", 0.1, "--engine", "native", "--out", out, "--save", saved
    )
    for text in (printed, command("meta", path)):
        assert "a: 40 read, 35 usable; 5 left out (missing value)" in text
        assert "c: 20 read, 0 usable; 20 left out" in text
    account = json.loads(out.read_text())["account"]
    assert {study: line["usable"] for study, line in account.items()} == {"a": 35, "b": 30, "c": 0}
    assert ReplicabilityEstimator.load(saved).account_ == account
