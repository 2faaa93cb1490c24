"""The command tells a fault of the input from a fault of its own."""

import pytest
from replicability._engines import native
from replicability.datasets import simulate_eqtl


@pytest.fixture
def fit(tmp_path):
    simulate_eqtl(random_state=0).to_csv(tmp_path / "rows.csv")
    return "fit", tmp_path / "rows.csv", "--eps", 0.2, "--engine", "native"


@pytest.mark.parametrize("kind", [ValueError, RuntimeError, KeyError])
def test_an_internal_error_is_a_bug_with_its_traceback(command, fit, kind, monkeypatch):
    def broken(*_):
        raise kind("shapes do not match")

    monkeypatch.setattr(native, "sample", broken)
    printed = command(*fit, code=1)
    for phrase in ("Traceback", "in broken", "shapes do not match", "This is a bug"):
        assert phrase in printed


def test_bad_input_has_no_traceback(command, fit, monkeypatch):
    assert "Traceback" not in command(*fit, "--study", "absent", code=2)
    monkeypatch.setenv("REPLICABILITY_SIMD", "abacus")
    assert command(*fit, code=2).startswith("replicability: error: REPLICABILITY_SIMD")
