import threading
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracles import events, names, share_and_mcse
from replicability import _core, replication_probabilities
from scipy import signal


def tied_draws(random, draws, studies, dtype):
    """Correlated effects on a grid of tenths, so that many equal eps = 0.1 or 0.2 exactly."""
    beta = random.integers(-3, 4, draws)
    spread = random.integers(1, 4)
    others = beta[:, None] + random.integers(-spread, spread + 1, (draws, studies + 1))
    return [(part / 10).astype(dtype) for part in (others[:, 1:], beta, others[:, 0])]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("studies", [2, 3, 4, 7, 8, 9, 16, 17, 33, 38, 39, 64, 65, 255, 256, 365])
@pytest.mark.one_case_in(3)
def test_kernel_equals_the_definitions(studies, dtype, monkeypatch):
    random = np.random.default_rng(studies)
    lengths = (1, 2, 15, 63, 64, 65, 1031, 2113, 35_003) if studies < 10 else (1, 131)
    for draws in (*lengths, *([2117] if 10 < studies < 60 else [])):
        beta_s, beta, new = tied_draws(random, draws, studies, dtype)
        eps = random.choice([0.0, 0.1, 0.2])
        expected = {n: share_and_mcse(*pair) for n, pair in events(beta_s, beta, new, eps).items()}
        # The definitions are slow, so they are worked out once for all instruction sets.
        for instruction_set, order in product(_core.instruction_sets(), "CF"):
            monkeypatch.setenv("REPLICABILITY_SIMD", instruction_set)
            result = replication_probabilities(
                np.asarray(beta_s, order=order), beta, eps, beta_new=new
            )
            assert set(names(result)) == {*expected, "directional"}
            for name, (share, mcse) in expected.items():
                np.testing.assert_array_equal(result[name], share, err_msg=name)
                np.testing.assert_allclose(result[f"{name}_mcse"], mcse, rtol=1e-7, err_msg=name)
            larger = np.maximum(expected["pos"][0], expected["neg"][0])
            np.testing.assert_array_equal(result["directional"], larger)


def unaligned(array):
    raw = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    raw[...] = array
    return raw


@pytest.mark.parametrize(
    "relay",
    [
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: np.repeat(a, 3, axis=2)[..., ::3],
        lambda a: a[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
        lambda a: np.concatenate([a, a * np.nan], axis=2)[..., : a.shape[2]],
        lambda a: a.transpose(2, 0, 1).copy().transpose(1, 2, 0),
        lambda a: a.astype(">f8"),
        unaligned,
        np.ndarray.tolist,
        lambda a: xr.DataArray(a, dims=("chain", "draw", "site")).transpose(
            "site", "draw", "chain"
        ),
    ],
)
@pytest.mark.parametrize("studies", [5, 45])
def test_layout_changes_nothing(relay, studies):
    random = np.random.default_rng(0)
    beta_s, beta = random.normal(size=(3, 1501, studies)), random.normal(size=(3, 1501))
    flat = replication_probabilities(beta_s.reshape(-1, studies), beta.ravel(), 0.3)
    xr.testing.assert_equal(replication_probabilities(relay(beta_s), beta, 0.3), flat)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("studies", [45, 370])
def test_many_studies_in_blocks_of_several_tiles(studies, order):
    beta_s, beta, _ = tied_draws(np.random.default_rng(2), 17_001, studies, np.float32)
    beta_s, original = np.asarray(beta_s, order=order), studies - 2
    pos, neg = beta_s > np.float32(0.1), beta_s < np.float32(-0.1)
    allies = pos * pos.sum(axis=1, keepdims=True) + neg * neg.sum(axis=1, keepdims=True)
    full = replication_probabilities(beta_s, beta, 0.1)
    narrow = replication_probabilities(beta_s, beta, 0.1, k=[3, 20], original=original)
    np.testing.assert_array_equal(full.study_neg, neg.mean(axis=0))
    for k in (3, 20):
        expected = (allies >= k).sum(axis=0) / (pos | neg).sum(axis=0)
        np.testing.assert_array_equal(full.cond.sel(k=k), expected)
    for name in ("cond", "cond_mcse"):
        np.testing.assert_allclose(narrow[name], full[name].sel(k=[3, 20], study=original), 1e-12)
    np.testing.assert_array_equal(narrow.val_overall, full.val_overall.sel(k=[3, 20]))


def test_a_long_block_overflows_no_counter():
    beta_s = np.broadcast_to(np.ones(39, np.float32), (32 * 66_000, 39))
    result = replication_probabilities(beta_s, eps=0.1)
    assert (result.cond == 1).all()
    assert (result.study_pos == 1).all()


@pytest.mark.parametrize("shape", [(300_001, 5), (20_001, 70), (4_001, 370)])
def test_threads_change_nothing(shape):
    beta_s = np.random.default_rng(1).normal(size=shape)
    results = [replication_probabilities(beta_s, eps=0.3, n_jobs=jobs) for jobs in (1, 2, 5)]
    assert results[0].identical(results[1])
    assert results[0].identical(results[2])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_draws_are_not_copied(order, dtype):
    beta_s = np.ones((2, 500_000, 4), dtype, order=order)
    beta = np.ones((2, 500_000), dtype, order=order)
    tracemalloc.start()
    replication_probabilities(beta_s, beta, 0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000


def test_other_threads_run_meanwhile():
    beta_s = np.broadcast_to(np.ones(4), (30_000_000, 4))
    worker = threading.Thread(target=lambda: replication_probabilities(beta_s, eps=0.1, n_jobs=1))
    worker.start()
    turns = 0
    while worker.is_alive():
        worker.join(0.001)
        turns += 1
    assert turns > 15


def test_k_original_and_eps_narrow_the_full_result():
    beta_s, beta, _ = tied_draws(np.random.default_rng(2), 999, 12, np.float64)
    table = pd.DataFrame(beta_s, columns=list("abcdefghijkl"))
    full = replication_probabilities(table, beta, [0.1, 0.2])
    some = replication_probabilities(table, beta, 0.2, k=[9, 3])
    xr.testing.assert_equal(some, full.sel(eps=0.2, k=[3, 9]))
    one = replication_probabilities(table, beta, [0.1, 0.2], k=7, original="e")
    for name in ("cond", "cond_mcse", "cond_draws"):
        np.testing.assert_array_equal(one[name], full.sel(k=7)[name].sel(study="e"))
    np.testing.assert_array_equal(full["cond_draws"].sel(eps=0.1), (abs(beta_s) > 0.1).sum(axis=0))


def test_each_array_is_compared_at_its_own_precision():
    for studies, generative in [
        (np.float32, np.float64),
        (np.float64, np.float32),
        (np.float16,) * 2,
    ]:
        beta = np.array([0.1, np.nextafter(generative(0.1), generative(1))], generative)
        result = replication_probabilities(np.full((2, 2), 0.1, studies), beta, 0.1)
        assert result["null"].item() == 1
        assert result["beta_pos"] == 0.5


def test_unmet_condition_is_nan_and_certainty_has_an_error():
    result = replication_probabilities(np.ones((100, 2)), np.ones(100), 0.5, k=2)
    assert np.isnan(result["c_neg"])
    assert np.isnan(result["c_neg_mcse"])
    assert result["c_neg_draws"] == 0
    assert (result["pos"], result["neg"]) == (1, 0)
    assert result["pos_mcse"] > 0
    assert result["neg_mcse"] > 0


def test_mcse_allows_for_autocorrelation():
    noise = np.random.default_rng(3).normal(size=(150, 4, 4000, 3))
    chains = signal.lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], noise, axis=2) + 0.5
    results = [replication_probabilities(draws, draws[..., 0], 0.3, k=2) for draws in chains]
    for name in ("pos", "val_overall", "c_pos", "val_given_overall"):
        spread = np.std([result[name] for result in results])
        assert 0.8 < spread / np.mean([result[f"{name}_mcse"] for result in results]) < 1.25


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("studies", [5, 45])
def test_non_finite_draws_are_refused(instruction_set, order, value, studies):
    for draw, study in [(0, 0), (70, 2), (202, studies - 1)]:
        beta_s, beta = np.ones((203, studies), order=order), np.ones(203)
        beta[draw] = value
        with pytest.raises(ValueError, match=f"beta has a non-finite.*draw {draw}"):
            replication_probabilities(beta_s, beta, 0.1)
        beta_s[draw, study] = value
        with pytest.raises(ValueError, match=f"draw {draw}, study {study}"):
            replication_probabilities(beta_s, eps=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"eps": None}, "eps is missing"),
        ({"eps": -1}, "not negative"),
        ({"eps": np.nan}, "finite"),
        ({"eps": "0.1"}, "must be a number"),
        ({"k": 4}, "between 2 and the number of usable studies, 3"),
        ({"k": 1}, "between 2"),
        ({"k": 2.5}, "whole number"),
        ({"original": "x"}, "no usable study 'x'"),
        ({"beta": np.ones(9)}, "one value for each draw"),
        ({"beta_s": np.ones(10)}, "has shape"),
        ({"beta_s": np.ones((0, 3))}, "at least one draw"),
        ({"beta_s": np.ones((10, 1))}, "two studies"),
        ({"beta_s": np.ones((10, 3), complex)}, "real numbers"),
        ({"beta_s": np.ma.masked_equal(np.eye(3), 1)}, "non-finite"),
        ({"beta_s": np.ones((1, 20_000))}, "k= or original="),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        replication_probabilities(**{"beta_s": np.ones((10, 3)), "eps": 0.1} | arguments)
