"""The counting kernel against vectorised NumPy, and against merely reading the draws.

Both NumPy and the kernel give every probability, for every k, with its batch-means MCSE, and the
answers are compared. NumPy uses histograms, as a careful author would, not an array for each k.
"""

import resource
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import numpy as np
from common import SEED, best, force_avx2, row
from replicability import replication_probabilities
from replicability._utils.threads import thread_count

EPS, BLOCKS = 0.2, 32
JOB = "`replication_probabilities`"
SHAPES, LEAST_STUDIES, MOST_STUDIES = 10, 2, 2000
VALUES = 40_000_000
"""A shape has this many, `beta` and `beta_new` included."""
LAYOUTS = list(product(("float64", "float32"), "CF"))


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


def threaded_read(pool, arrays):
    """NumPy's vectorised maximum keeps up with the memory, and releases the GIL."""
    pieces = [np.array_split(array.ravel("K"), thread_count(None)) for array in arrays]
    return max(pool.map(lambda own: max(map(np.max, own)), zip(*pieces, strict=True)))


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


def shapes():
    """One number of studies is drawn from each tenth of the range, on a log scale."""
    places = (np.arange(SHAPES) + np.random.default_rng(SEED).random(SHAPES)) / SHAPES
    counts = np.rint(LEAST_STUDIES * (MOST_STUDIES / LEAST_STUDIES) ** places).astype(int)
    return [(VALUES // (studies + 2), studies) for studies in counts.tolist()]


def simulate(draws, studies):
    random = np.random.default_rng([SEED, studies])
    beta = random.normal(0.2, 0.2, draws)
    tau = abs(random.normal(0, 0.2, (draws, 1)))
    beta_s = beta[:, None] + tau * random.standard_normal((draws, studies))
    return beta_s, beta, beta + tau[:, 0] * random.standard_normal(draws)


def times(pool, arrays):
    """Ours, NumPy's and a read's."""
    ours, result = best(partial(kernel, *arrays), 15)
    read, _ = best(partial(threaded_read, pool, arrays), 15)
    numpy, theirs = best(partial(with_numpy, *arrays), 2)
    for quantity, pair in theirs.items():
        for suffix, values in zip(("", "_mcse"), pair, strict=True):
            found = result[quantity + suffix].T
            np.testing.assert_allclose(np.squeeze(found), np.squeeze(values), 1e-6)
    return ours, numpy, read


def against_both(pool, draws, studies):
    arrays = simulate(draws, studies)
    cases = ([np.asarray(array, *layout) for array in arrays] for layout in LAYOUTS)
    ours, numpy, read = np.transpose([times(pool, case) for case in cases])
    inputs = f"{draws:,} × {studies:,}: " + " / ".join(map(" ".join, LAYOUTS))
    row(JOB, inputs, ours, "NumPy", numpy, least=25)
    most = 2 if studies <= 256 else 3
    row(JOB, inputs, ours, "(time over a threaded read's)", ratio=ours / read, most=most)


if __name__ == "__main__":
    np.seterr(invalid="ignore", divide="ignore")
    force_avx2()
    memory()
    with ThreadPoolExecutor(thread_count(None)) as threads:
        for shape in shapes():
            against_both(threads, *shape)
