"""What the report adds to a fit of 36 sites, through the command."""

import tempfile
from pathlib import Path

import pandas as pd
from common import SHARED, best, command, finish, target
from replicability import ReplicabilityEstimator

if __name__ == "__main__":
    file = SHARED / "data" / "manylabs1_anchoring.csv"
    columns = {"study": "site", "predictor": "high_anchor", "outcome": "guess"}
    model, table = ReplicabilityEstimator(5000, **columns, random_state=0), pd.read_csv(file)
    fit, _ = best(lambda: model.fit(table))
    options = [word for name, column in columns.items() for word in (f"--{name}", column)]
    with tempfile.TemporaryDirectory() as folder:
        plain, full = (
            min(command("fit", file, *options, "--eps", 5000, *extra)[0] for _ in range(3))
            for extra in ([], ["--report", Path(folder, "report.html")])
        )
    print(f"the fit {fit:.2f} s; the command {plain:.2f} s, and with the report {full:.2f} s")
    target("the report's time over the fit's", (full - plain) / fit, most=1)
    finish()
