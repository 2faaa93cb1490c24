"""Rows get robust errors where the ordinary ones are clearly too small, and only there."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from replicability import BatchReplicabilityEstimator, Priors, ReplicabilityEstimator
from replicability._data.design import Design
from replicability._data.sources import Roles
from replicability._data.tables import reduce_table
from replicability.genome import GenotypeFiles
from replicability.matrices import Matrices
from scipy import stats


def project(random, arms=(20, 100), sds=(3, 1), sites=3, noise="normal"):
    x = np.tile(np.repeat([1.0, 0.0], arms), sites)
    y = np.where(x, *sds) * getattr(random, noise)(size=len(x))
    return pd.DataFrame({"study": np.repeat(range(sites), sum(arms)), "x": x, "y": y})


def widening(table, keys):
    def of_study(x):
        share = (x - x.mean()) ** 2 / (x.var() * (len(x) - 1))
        df = np.clip(1 / np.sum(share**2) - 1, 1, len(x) - 2)
        return stats.t.ppf(0.995, df) / stats.t.ppf(0.995, len(x) - 2)

    return table.groupby(keys)["x"].agg(of_study)


def share_robust(design, **world):
    random = np.random.default_rng(0)
    roles = Roles("study", "x", "y", needs_robust=None, design=design)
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
    widened = fits[True].assign(se=fits[True]["se"] * widening(table, ["study"]))
    pd.testing.assert_frame_equal(fits[None], widened, rtol=1e-4)
    assert (fits[None]["se"] > 1.3 * fits[False]["se"]).all()

    table.to_csv(path := tmp_path / "rows.csv")
    words = ["fit", path, "--eps", 0.2, "--engine", "native", "--mcse", 0.05]
    printed = command(*words, "--save", tmp_path / "fit.nc")
    assert "(HC2) ones were used" in printed
    assert command("fit", tmp_path / "fit.nc") == printed
    assert "(HC2) ones were used" in command("meta", path)
    assert "HC2" not in command(*words, "--no-robust")


def qtls(share, triplets=300, seed=0):
    """In a `share` of the triplets, the SD grows with the dosage of a rare allele."""
    random, people = np.random.default_rng(seed), 600
    x = random.binomial(2, random.uniform(0.02, 0.15, (triplets, 1)), (triplets, people))
    effect = (random.random(triplets) < 0.15) * random.normal(size=triplets)
    sd = 1 + x * (random.random((triplets, 1)) < share)
    y = effect[:, None] * x + sd * random.normal(size=x.shape)
    study, pairs = pd.Series(np.arange(people) % 3), [(i, i) for i in range(triplets)]
    return Matrices(pd.DataFrame(x), pd.DataFrame(y), study, pairs), effect


def long(matrices):
    x, y = (matrix.stack() for matrix in (matrices.genotypes, matrices.outcomes))
    table = pd.DataFrame({"x": x, "y": y}).rename_axis(["triplet", "person"]).reset_index()
    return table.assign(study=table.pop("person") % 3)


def larger(matrices, ordinary, robust):
    factor = widening(long(matrices), ["triplet", "study"]).unstack().to_numpy()
    study = robust.labels[robust.study].astype(int)
    return np.maximum(ordinary.se, factor[robust.triplet, study] * robust.se)


def batch(**settings):
    return BatchReplicabilityEstimator(0.2, outcome="y", mcse=0.03, random_state=0, **settings)


@pytest.mark.parametrize("share", [0, 0.1])
@pytest.mark.parametrize("form", [long, lambda matrices: matrices], ids=["table", "matrices"])
def test_a_batch_gets_the_larger_errors_only_if_some_triplets_need_them(form, share):
    matrices = qtls(share)[0]
    data = form(matrices)
    chosen, ordinary, robust = (batch(robust=r).reduce(data) for r in (None, False, True))
    expected = larger(matrices, ordinary.studies, robust.studies) if share else ordinary.studies.se
    np.testing.assert_allclose(chosen.studies.se, expected, rtol=1e-4 if share else 0)
    assert chosen.estimand.needed_robust == (share > 0)

    in_sds = batch(standardize=True).reduce(data)
    assert in_sds.estimand.needed_robust == (share > 0)
    own, d = chosen.studies, in_sds.studies.estimate
    by_delta_method = np.hypot(own.se / own.sigma, d / np.sqrt(2 * own.df))
    np.testing.assert_allclose(in_sds.studies.se, by_delta_method)


@pytest.mark.parametrize("share", [0, 1])
def test_later_rows_get_the_errors_that_the_fit_chose(share, tmp_path):
    batch(priors=Priors()).fit(long(qtls(share, 30)[0])).save(tmp_path / "batch.nc")
    fitted = BatchReplicabilityEstimator.load(tmp_path / "batch.nc")
    assert fitted.reduce(long(qtls(1 - share, 30)[0])).studies.robust == bool(share)


@pytest.mark.slow
def test_genotype_files_choose_once_for_all_windows(tmp_path, monkeypatch):
    """Only the first window's variants have unequal spreads."""
    unequal, equal = qtls(1, 20)[0], qtls(0, 20, seed=1)[0]
    x = pd.concat([unequal.genotypes, equal.genotypes], ignore_index=True)
    outcomes = pd.concat([unequal.outcomes, equal.outcomes], ignore_index=True)
    y = outcomes.rename(columns="s{}".format)
    to_bed(
        tmp_path / "g.bed",
        x.to_numpy(np.float32).T.copy(),
        {"iid": y.columns, "sid": x.index.map("v{}".format)},
    )
    places = pd.DataFrame({"#chr": 1, "start": 0, "end": 1, "id": y.index.map("g{}".format)})
    places.join(y).to_csv(tmp_path / "y.bed", sep="\t", index=False)
    unequal.study.set_axis(y.columns).rename("study").rename_axis("sample").to_csv(
        tmp_path / "samples.csv"
    )
    (tmp_path / "pairs.csv").write_text("".join(f"v{i},g{i}\n" for i in x.index))
    monkeypatch.setattr("replicability.genome._individuals.DOSAGES_AT_ONCE", 20 * x.shape[1])
    paths = (tmp_path / name for name in ("g.bed", "y.bed", "samples.csv"))
    files = GenotypeFiles(*paths, pairs=tmp_path / "pairs.csv")
    chosen, ordinary, robust = (batch(robust=r).reduce(files) for r in (None, False, True))
    assert chosen.estimand.needed_robust
    expected = larger(
        replace(unequal, genotypes=x, outcomes=outcomes), ordinary.studies, robust.studies
    )
    np.testing.assert_allclose(chosen.studies.se, expected, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("share", [0, 0.1, 1])
def test_the_discovery_list_keeps_near_its_rate(share):
    is_false = []
    for seed in range(100, 105):
        matrices, effect = qtls(share, 8000, seed)
        found = batch().fit(matrices).discoveries(matrices, fdr=0.05)
        is_false += list(abs(effect[found.index[found["discovery"]].codes[0]]) <= 0.2)
    print(f"\nunequal spreads in {share:.0%} of the triplets: {np.mean(is_false):.1%} false")
    assert np.mean(is_false) < 0.06
