"""Ordinary codings give the clean file's verdict, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from projects import World
from replicability import (
    BatchReplicabilityEstimator,
    InputError,
    Priors,
    ReplicabilityEstimator,
    StandardizedEffect,
)
from replicability._wording.notes import omissions

COLUMNS = {"study": "site", "predictor": "scarf", "outcome": "generosity"}


@pytest.fixture(scope="module")
def clean(shared):
    return pd.read_csv(shared / "data" / "manylabs2_less_is_better.csv")


def fit(table, **settings):
    model = ReplicabilityEstimator(
        StandardizedEffect(0.5), engine="native", mcse=0.03, random_state=0, **COLUMNS | settings
    )
    return model.fit(table)


def reduce(table, **settings):
    batch = BatchReplicabilityEstimator(0.1, **{"outcome": "y"} | settings)
    return batch.reduce(table if "triplet" in table else table.assign(triplet=0))


def test_sites_on_another_scale(clean):
    sites = clean.site.unique()[::3]
    table = clean.assign(
        generosity=clean.generosity.mask(clean.site.isin(sites), (clean.generosity - 1) * 100 / 6)
    )
    with pytest.raises(InputError, match=r"another scale.*--standardize") as error:
        fit(table)
    assert {site for site in clean.site.unique() if repr(site) in str(error.value)} == set(sites)
    assert fit(table, standardize=True).verdict().kind == fit(clean).verdict().kind == "replicates"
    raw = ReplicabilityEstimator(0.5, engine="native", mcse=0.03, **COLUMNS).fit(table)
    with pytest.raises(InputError, match="another scale"):
        raw.verdict(eps=StandardizedEffect(0.5))
    batch = BatchReplicabilityEstimator(StandardizedEffect(0.5), **COLUMNS)
    with pytest.raises(InputError, match="In triplet 'b', the outcome"):
        batch.fit(pd.concat([clean.assign(triplet="a"), table.assign(triplet="b")]))


def test_arms_coded_minus_and_plus_one(clean, tmp_path):
    usual, coded = fit(clean), fit(clean.assign(scarf=2 * clean.scarf - 1))
    assert coded.eps_ == pytest.approx(usual.eps_ / 2)
    assert coded.verdict().kind == "replicates"
    coded.save(tmp_path / "fit.nc")
    assert ReplicabilityEstimator.load(tmp_path / "fit.nc").eps_ == coded.eps_
    mixed = clean.assign(scarf=clean.scarf.mask(clean.site == "amity", 2 * clean.scarf - 1))
    with pytest.raises(InputError, match="other codes in 'amity'"):
        fit(mixed)


def test_a_third_dose_in_any_study_makes_a_slope():
    table = World("standardize", 3, 2000).simulate(2)
    table["x"] *= 2
    table.loc[1999, "x"] = 1
    assert reduce(table).studies.arm_gap.tolist() == [1, 1, 1, 2, 2, 2]


def test_missing_codes(clean):
    is_missing = np.random.default_rng(0).random(len(clean)) < 0.02
    table = clean.assign(generosity=clean.generosity.mask(is_missing, -99))
    with pytest.raises(InputError, match=f"-99 in {is_missing.sum()} rows.*--missing -99"):
        fit(table)
    declared = fit(table, missing=-99)
    assert declared.verdict().kind == "replicates"
    assert declared.diagnostics_["rows_dropped"] == is_missing.sum()
    pd.testing.assert_frame_equal(declared.studies_, fit(clean[~is_missing]).studies_)


@pytest.mark.parametrize(
    ("column", "highest", "codes"),
    [
        ("y", 100, [-99]),
        ("y", 5000, [-999]),
        ("y", 7, [-99, -98, 999]),
        ("y", 4, [9]),
        ("y", 7, [-9, -8]),
        ("y", 100, [-8]),
        ("y", 7, [1234]),
        ("y", 1, [99]),
        ("x", 1, [-9]),
        ("z", 80, [999]),
    ],
)
def test_codes_are_named(column, highest, codes):
    table = World("binary with a covariate", 3, 100).simulate(1)
    table[column] = np.random.default_rng(0).integers(highest + 1, size=len(table))
    table.loc[: 3 * len(codes) - 1, column] = codes * 3
    with pytest.raises(InputError, match=f"'{column}'.*--missing {' '.join(map(str, codes))} "):
        reduce(table, covariates=["z"])
    assert reduce(table, covariates=["z"], missing=codes).rows_dropped == 3 * len(codes)
    assert reduce(table, covariates=["z"], allow="missing-codes").rows_dropped == 0


@pytest.mark.parametrize("code", [-99, 99])
def test_a_code_shows_beside_an_effect_on_a_wider_scale(code):
    table = World("standardize", 3, 40).simulate(2)
    ratings = np.random.default_rng(0).integers(1, 8, len(table))
    table["y"] = np.where(table.triplet == 0, ratings, 100.5 * (ratings - 4))
    table.loc[[5, 50], "y"] = code
    with pytest.raises(InputError, match=f"{code} in 2 rows.*from 1 to 7"):
        reduce(table)


def test_a_code_among_estimates():
    table = pd.DataFrame({"study": range(12), "y": [*np.linspace(-1, 1, 11), -99], "se": 0.3})
    model = ReplicabilityEstimator(0.1, outcome="y", se="se", engine="native")
    with pytest.raises(InputError, match="--missing -99"):
        model.fit(table)
    assert model.set_params(missing=-99).fit(table).studies_["used"].sum() == 11


def test_honest_values_pass():
    random, table = np.random.default_rng(0), World("binary", 3, 100).simulate(1)
    for _ in range(10):
        outcomes = [
            random.poisson(3, 300),
            random.negative_binomial(1, 0.1, 300),
            random.integers(100, size=300),
            random.integers(-9, 10, size=300),
            random.normal(12, 0.2, 300) * (random.random(300) < 0.9),
            random.lognormal(0, 2, 300).round().clip(0, 50),
            random.choice([0, 1, 100], 300),
            random.integers(-9, -4, size=300),
        ]
        for y in outcomes:
            assert reduce(table.assign(y=y, x=random.choice([0, 1, 3, 9], 300))).rows_dropped == 0


@pytest.mark.parametrize("name", ["person", "Participant ID", "subj_nr", "ID"])
def test_repeated_ids(name):
    table = World("pair", 3, 20).simulate(1).rename(columns={"person": name})
    with pytest.raises(InputError, match=f"Add --pair '?{name}"):
        reduce(table)
    assert reduce(table, allow="repeated-ids").studies.has_rows
    assert reduce(table, covariates=[name]).studies.has_rows
    with pytest.raises(InputError, match=f"Add --cluster '?{name}"):
        reduce(table.assign(x=table[name] % 2))


def test_ids_that_do_no_harm_pass():
    table = World("interaction", 3, 60).simulate(1)
    row = np.arange(len(table)) % 60
    restarting_in_each_arm, the_arm_itself, with_both_arms = row // 2, table.x, table.m
    ids = {"id": restarting_in_each_arm, "class": the_arm_itself, "school": with_both_arms}
    table = table.assign(y=np.random.default_rng(0).normal(size=len(table)), person=row, **ids)
    answers = {"response": table.y.round(), "student": table.y > 0}
    found = reduce(table.assign(clinic=table.study, subject=np.nan, **answers))
    assert found.studies.has_rows
    assert "Values of 'id' repeat" in " ".join(omissions(found))
    assert "repeat" not in " ".join(omissions(reduce(table.drop(columns="id"))))


def test_whole_clusters_in_each_arm_are_stopped_even_if_they_look_alike():
    table = World("cluster", 3, 40).simulate(1).rename(columns={"room": "classroom"})
    with pytest.raises(InputError, match="Add --cluster classroom"):
        reduce(table.assign(y=np.random.default_rng(0).normal(size=len(table))))


def test_pairs_that_are_opposed_are_stopped():
    table = World("pair", 3, 40).simulate(1)
    with pytest.raises(InputError, match="Add --pair person"):
        reduce(table.assign(y=table.y * (2 * table.x - 1)))


@pytest.mark.parametrize(
    ("name", "triplet", "study", "predictor", "outcome"),
    [
        ("manylabs1_anchoring.csv", None, "site", "high_anchor", "guess"),
        ("manylabs2_incidental_anchors.csv", None, "site", "p97", "percent_sold"),
        ("manylabs2_direction_ses.csv", None, "site", "high_ses", "north"),
        ("star_kindergarten.csv", None, "site", "small_class", "math"),
        ("star_kindergarten.csv", None, "site", "small_class", "reading"),
        ("penguins.csv", None, "species", "flipper_length_mm", "body_mass_g"),
        ("more/disgust_moral_judgement.csv", None, "site", "bitter", "wrongness"),
        ("more/pipeline_project.csv", "effect", "site", "x", "y"),
        ("geuvadis_chr22_individual.csv.gz", "gene", "population", "dosage", "expression"),
        (
            "more/geuvadis_chr22_distal_individual.csv.gz",
            "gene",
            "population",
            "dosage",
            "expression",
        ),
    ],
)
def test_real_data_pass_the_guards(shared, name, triplet, study, predictor, outcome):
    table = pd.read_csv(shared / "data" / name).assign(only=0)
    if "disgust" in name:
        # This file really has the rows of lab 6 again, as lab 11.
        table = table[table.site != 11]
    columns = {"study": study, "predictor": predictor, "outcome": outcome}
    batch = BatchReplicabilityEstimator(
        StandardizedEffect(0.2), triplet=triplet or "only", priors=Priors(), **columns
    )
    assert batch.fit(table).analysis_ == "hierarchical"
