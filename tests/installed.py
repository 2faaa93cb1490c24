"""Runs the main jobs on an installed package, with no CmdStan and an empty PATH.

It needs neither pytest nor the repository: `python tests/installed.py`.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import replicability
from replicability import ReplicabilityEstimator
from replicability.datasets import load_bcg, simulate_eqtl

PACKAGE = Path(replicability.__file__).parent


def command(words):
    program = Path(sysconfig.get_path("scripts"), "replicability")
    return subprocess.run([program, *words.split()], check=True, stdout=subprocess.PIPE).stdout


def one_effect():
    for example in ("bcg", "towels"):
        command(f"example {example}")
    options = "bcg.csv --study trial --estimate log_risk_ratio --se se"
    printed = command(f"fit {options} --eps 0.1 --check all --save fit.nc --report fit.html")
    assert printed.startswith(b"The effect replicates."), printed
    assert "<svg" in Path("fit.html").read_text(encoding="utf-8")
    stan = ReplicabilityEstimator.load("fit.nc")
    assert stan.diagnostics_["engine"] == "stan"
    native = ReplicabilityEstimator(**stan.get_params() | {"engine": "native"}).fit(load_bcg())
    found = [model.probabilities()["new_neg"].item() for model in (stan, native)]
    np.testing.assert_allclose(found, 0.81, atol=0.04)
    # metafor's REML estimate for these trials.
    assert b"-0.715" in command(f"meta {options}")


def many_effects():
    table = simulate_eqtl(300, shared=0.5, summary=True, random_state=0)
    table.to_csv("long.csv", index=False)
    truth = table.groupby("triplet")["true_effect"].median().abs()
    for extra in ("--out all.parquet", "--stream --out parts"):
        command(f"batch long.csv --se se --eps 0.1 --fdr 0.05 {extra}")
        rows = pd.read_parquet(extra.split()[-1]).astype({"triplet": int}).set_index("triplet")
        assert rows["discovery"][truth > 0.5].all()
        assert rows["discovery"][truth == 0].mean() < 0.05


if __name__ == "__main__":
    assert "site-packages" in PACKAGE.parts, f"{PACKAGE} is not an installed copy"
    for notice in ("_engines/stan/bin/LICENSES.txt", "_core.LICENSES.txt"):
        assert "Apache License" in (PACKAGE / notice).read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("CMDSTAN", None)
        system = Path(os.environ["SYSTEMROOT"], "System32") if os.name == "nt" else home
        os.environ.update(PATH=str(system), HOME=home, USERPROFILE=home)
        os.chdir(home)
        one_effect()
        many_effects()
        os.chdir(PACKAGE)
    print(f"replicability {replicability.__version__} works on Python {sys.version.split()[0]}")
