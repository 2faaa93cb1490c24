"""R-hat and the effective sample size against ArviZ."""

import warnings

import numpy as np
import pytest
from replicability._engines.convergence import rhat_and_ess
from scipy import signal


@pytest.fixture(scope="module")
def arviz():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import arviz

    return arviz


def with_first(chains, first):
    return np.vstack([first, chains[1:]])


FAULTS = {
    "mixed": lambda chains: chains,
    "stuck at the centre": lambda chains: with_first(chains, 0 * chains[0]),
    "narrow": lambda chains: with_first(chains, 0.2 * chains[0]),
    "wide": lambda chains: with_first(chains, 5 * chains[0]),
    "shifted": lambda chains: with_first(chains, 2 + chains[0]),
    "drifting": lambda chains: chains + np.linspace(0, 2, chains.shape[1]),
    "repeats": lambda chains: chains[:, ::5].repeat(5, axis=1),
    "few values": np.round,
    "equal but for the last digits": lambda chains: 1 + 1e-14 * with_first(chains, 2 + chains[0]),
    "skewed": lambda chains: np.exp(3 * chains),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("shape", [(4, 1000), (16, 130)])
def test_rhat_equals_arviz(arviz, shape, fault):
    chains = FAULTS[fault](np.random.default_rng(0).normal(size=shape))
    rhat, _ = rhat_and_ess([chains])
    assert rhat.item() == pytest.approx(arviz.rhat(chains), rel=1e-5)


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_ess_is_close_to_arviz(arviz, memory):
    chains = signal.lfilter([1], [1, -memory], np.random.default_rng(1).normal(size=(4, 3001)))
    _, ess = rhat_and_ess([chains])
    assert ess.item() == pytest.approx(arviz.ess(chains), rel=0.02)


def test_a_constant_has_no_rhat_and_frozen_chains_never_pass():
    frozen = np.arange(4.0)[:, None].repeat(100, axis=1)
    rhat, _ = rhat_and_ess([np.ones((4, 100)), frozen])
    assert rhat.item() > 100
