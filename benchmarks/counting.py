"""The counting kernel against vectorised NumPy and a parallel numba loop.

All three give every probability, for every k, with its batch-means MCSE, and the answers are
compared. The baselines use histograms, as a careful author would, not an array for each k. The
numba loop is timed twice: as one first writes it, and without branches, which numba vectorises.
"""

import resource
from functools import partial

import numba
import numpy as np
from common import SEED, best, row
from replicability import replication_probabilities

EPS, BLOCKS = 0.2, 32
JOB = "`replication_probabilities`"
BASELINES = ("NumPy", "a parallel numba loop", "that loop without branches", "a plain read")
SHAPES = [(10_000_000, 4), (1_000_000, 50), (50_000, 1000)]


def numpy_histograms(beta_s, beta, new):
    studies = beta_s.shape[1]
    pos, neg = beta_s > EPS, beta_s < -EPS
    n_pos, n_neg = np.count_nonzero(pos, axis=1), np.count_nonzero(neg, axis=1)
    n_null, n_sign = studies - n_pos - n_neg, np.maximum(n_pos, n_neg)
    kind, new_kind = (2 - 2 * (effect > EPS) - (effect < -EPS) for effect in (beta, new))
    base = kind * (studies + 1)
    totals = [
        np.bincount(base + n, minlength=3 * (studies + 1)).reshape(3, -1)
        for n in (n_pos, n_neg, n_null, n_sign, np.maximum(n_sign, n_null))
    ]
    cell = (pos * n_pos[:, None] + neg * n_neg[:, None]) * studies + np.arange(studies)
    cond = np.bincount(cell.ravel(), minlength=studies * (studies + 1)).reshape(-1, studies)
    signs = np.stack([np.count_nonzero(pos, axis=0), np.count_nonzero(neg, axis=0)])
    return np.stack(totals), signs, np.bincount(new_kind, minlength=3), cond


def with_numpy(*arrays):
    edges = np.arange(1, BLOCKS) * len(arrays[0]) // BLOCKS
    blocks = [
        numpy_histograms(*part) for part in zip(*(np.split(a, edges) for a in arrays), strict=True)
    ]
    totals, signs, new, cond = map(np.stack, zip(*blocks, strict=True))
    given = signs.sum(axis=1)[:, None]
    return shares(totals, signs, new) | {"cond": ratio(at_least(cond, 1), given)}


@numba.njit(parallel=True)
def numba_histograms(beta_s, beta, new, branches):
    draws, studies = beta_s.shape
    totals = np.zeros((BLOCKS, 5, 3, studies + 1), np.int64)
    signs, news = np.zeros((BLOCKS, 2, studies), np.int64), np.zeros((BLOCKS, 3), np.int64)
    cond = np.zeros((BLOCKS, studies + 1, studies), np.int32)
    for block in numba.prange(BLOCKS):
        for draw in range(block * draws // BLOCKS, (block + 1) * draws // BLOCKS):
            n_pos = n_neg = 0
            if branches:
                for s in range(studies):
                    if beta_s[draw, s] > EPS:
                        n_pos += 1
                        signs[block, 0, s] += 1
                    elif beta_s[draw, s] < -EPS:
                        n_neg += 1
                        signs[block, 1, s] += 1
                for s in range(studies):
                    if beta_s[draw, s] > EPS:
                        cond[block, n_pos, s] += 1
                    elif beta_s[draw, s] < -EPS:
                        cond[block, n_neg, s] += 1
            else:
                for s in range(studies):
                    n_pos += beta_s[draw, s] > EPS
                    n_neg += beta_s[draw, s] < -EPS
                for s in range(studies):
                    pos, neg = beta_s[draw, s] > EPS, beta_s[draw, s] < -EPS
                    signs[block, 0, s] += pos
                    signs[block, 1, s] += neg
                    cond[block, n_pos, s] += pos
                    cond[block, n_neg, s] += neg
            n_null, kind = studies - n_pos - n_neg, 2 - 2 * (beta[draw] > EPS) - (beta[draw] < -EPS)
            totals[block, 0, kind, n_pos] += 1
            totals[block, 1, kind, n_neg] += 1
            totals[block, 2, kind, n_null] += 1
            totals[block, 3, kind, max(n_pos, n_neg)] += 1
            totals[block, 4, kind, max(n_pos, n_neg, n_null)] += 1
            news[block, 2 - 2 * (new[draw] > EPS) - (new[draw] < -EPS)] += 1
        for k in range(studies - 1, 1, -1):
            for s in range(studies):
                cond[block, k, s] += cond[block, k + 1, s]
    return totals, signs, news, cond


@numba.njit(parallel=True)
def numba_cond(cond, given):
    studies = given.shape[1]
    met = given.sum(axis=0)
    share, mcse = np.zeros((studies - 1, studies)), np.zeros((studies - 1, studies))
    for k in numba.prange(studies - 1):
        for block in range(BLOCKS):
            for s in range(studies):
                share[k, s] += cond[block, k + 2, s]
        smoothed = (share[k] + 1) / (met + 2)
        share[k] /= met
        for block in range(BLOCKS):
            for s in range(studies):
                mcse[k, s] += (cond[block, k + 2, s] - share[k, s] * given[block, s]) ** 2
        scatter = mcse[k] * BLOCKS / (BLOCKS - 1) / met
        mcse[k] = np.sqrt(np.maximum(scatter, smoothed * (1 - smoothed)) / met)
    return share, mcse


def with_numba(*arrays, branches=True):
    totals, signs, new, cond = numba_histograms(*arrays, branches)
    return shares(totals, signs, new) | {"cond": numba_cond(cond, signs.sum(axis=1))}


def at_least(histogram, axis):
    return np.flip(np.flip(histogram, axis).cumsum(axis), axis).take(
        range(2, histogram.shape[axis]), axis
    )


def ratio(x, d):
    hits, met = x.sum(axis=0), d.sum(axis=0)
    share, smoothed = hits / met, (hits + 1) / (met + 2)
    scatter = np.square(x - share * d).sum(axis=0) * BLOCKS / (BLOCKS - 1) / met
    return share, np.sqrt(np.maximum(scatter, smoothed * (1 - smoothed)) / met)


def shares(totals, signs, new):
    draws, kinds = new.sum(axis=1, keepdims=True), totals[:, 0].sum(axis=2)
    reached = at_least(totals, 3)
    study = np.stack([signs[:, 0], signs[:, 1], draws - signs.sum(axis=1)], axis=1)
    names = ("pos", "neg", "null", "non_null", "overall")
    counts = {name: reached[:, i].sum(axis=1) for i, name in enumerate(names)}
    val = np.stack([reached[:, i, i] for i in range(3)], axis=1)
    for prefix, table in [
        ("beta", kinds[..., None]),
        ("new", new[..., None]),
        ("study", study),
        ("val", val),
    ]:
        counts |= {f"{prefix}_{name}": table[:, i] for i, name in enumerate(names[:3])}
        counts[f"{prefix}_non_null"] = table[:, 0] + table[:, 1]
    counts["val_overall"] = val.sum(axis=1)
    result = {name: ratio(x, draws) for name, x in counts.items()}
    result |= {f"c_{name}": ratio(val[:, i], kinds[:, [i]]) for i, name in enumerate(names[:3])}
    return result | {"val_given_overall": ratio(counts["val_overall"], counts["overall"])}


@numba.njit(parallel=True, fastmath=True)
def plain_read(values):
    total = 0.0
    for i in numba.prange(values.size):
        total += values[i]
    return total


def kernel(beta_s, beta, new):
    return replication_probabilities(beta_s, beta, EPS, beta_new=new)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def memory():
    """Runs first, while the peak is the input's own."""
    kernel(np.ones((10**6, 4)), np.ones(10**6), np.ones(10**6))
    extra = []
    for draws in (10**6, 10**7, 10**8):
        arrays = np.ones((draws, 4), np.float32), *np.ones((2, draws), np.float32)
        before = peak_megabytes()
        kernel(*arrays)
        extra.append(peak_megabytes() - before)
    inputs = "1e6 / 1e7 / 1e8 draws × 4"
    row(JOB, inputs, baseline="(extra memory in MB)", ratio=extra, most=2)


def times(draws, studies):
    """Ours, and those of the `BASELINES`."""
    random = np.random.default_rng([SEED, studies])
    beta = random.normal(0.2, 0.2, draws)
    tau = abs(random.normal(0, 0.2, (draws, 1)))
    beta_s = beta[:, None] + tau * random.standard_normal((draws, studies))
    arrays = beta_s, beta, beta + tau[:, 0] * random.standard_normal(draws)
    ours, result = best(lambda: kernel(*arrays), 15)
    found = [ours]
    for baseline in (with_numpy, with_numba, partial(with_numba, branches=False)):
        seconds, theirs = best(partial(baseline, *arrays), 5)
        found.append(seconds)
        for quantity, pair in theirs.items():
            for suffix, values in zip(("", "_mcse"), pair, strict=True):
                np.testing.assert_allclose(result[quantity + suffix].T, np.squeeze(values), 1e-6)
    return [*found, best(lambda: [plain_read(array.ravel()) for array in arrays], 7)[0]]


if __name__ == "__main__":
    np.seterr(invalid="ignore", divide="ignore")
    memory()
    ours, *baselines = zip(*(times(*shape) for shape in SHAPES), strict=True)
    inputs = "1e7 × 4 / 1e6 × 50 / 5e4 × 1,000"
    for name, theirs, least in zip(BASELINES, baselines, (25, 5, 5, None), strict=True):
        row(JOB, inputs, ours, name, theirs, least=least)
