"""A slip in saving a tool's file, or in naming its columns, changes nothing or is explained."""

import numpy as np
import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator
from replicability.genome import StudyFiles, score_to_parts
from scipy import stats

VARIANTS, PEOPLE = 300, 40
NAMES = {"chromosome": "CHR", "position": "POS", "effect_allele": "A1", "other_allele": "A2"}
NAMES |= {"estimate": "B"}


def estimator(**settings):
    return BatchReplicabilityEstimator(0.1, analysis="independent", random_state=0, **settings)


def ssf(seed):
    random = np.random.default_rng(seed)
    se = random.uniform(0.05, 0.2, VARIANTS)
    beta = random.normal(0, 3 * se)
    place = {"chromosome": 1, "base_pair_location": np.arange(VARIANTS) * 7001 + 5}
    numbers = {"beta": beta, "standard_error": se, "p_value": 2 * stats.norm.sf(abs(beta / se))}
    return pd.DataFrame(place | {"effect_allele": "G", "other_allele": "A"} | numbers)


A, B = ssf(1), ssf(2)
OWN = B.set_axis(["CHR", "POS", "A1", "A2", "B", "SE", "P"], axis=1)


@pytest.fixture
def files(tmp_path):
    def write(settings=None, **tables):
        for name, table in tables.items():
            table.to_csv(tmp_path / name, sep="\t", index=False)
        return StudyFiles({name: tmp_path / name for name in tables}, **settings or {})

    return write


def assert_is_b(source, **settings):
    studies = estimator(**settings).reduce(source).studies
    assert list(studies.triplets) == list(B.base_pair_location.map("chr1_{}_A_G".format))
    np.testing.assert_allclose(studies.by_label(studies.estimate)[:, 1], B.beta)
    np.testing.assert_allclose(studies.by_label(studies.se)[:, 1], B.standard_error)


def metal(spelling):
    names = B.base_pair_location.map(spelling.format)
    numbers = {"Effect": -B.beta, "StdErr": B.standard_error}
    return pd.DataFrame({"MarkerName": names, "Allele1": "a", "Allele2": "g"} | numbers)


@pytest.mark.parametrize(
    "b",
    [
        B.assign(effect_allele=" G", other_allele="A ", chromosome=" 1"),
        B.assign(base_pair_location=B.base_pair_location.map("{:,}".format)),
        B.rename(columns={"chromosome": "#chromosome"}),
        B.assign(p_value=-np.log10(B.p_value)),
        OWN.rename(columns={"CHR": "X.CHROM", "B": "BETA", "A2": "REF"}).assign(ALT="G"),
        metal("1-{}-A-G"),
        metal("1:{}:SNP"),
    ],
    ids=["spaces", "thousands", "hash", "unused p", "through R", "hyphens", "kind"],
)
def test_way_of_saving_changes_nothing(files, b):
    source = files(a=metal("1:{}:A:G").assign(Effect=A.beta), b=b)
    assert_is_b(source)


@pytest.mark.parametrize(
    ("b", "names", "message"),
    [
        (OWN, {"se": "B", "estimate": "SE"}, "'B' .* read as se"),
        (OWN.assign(P=-np.log10(OWN.P)), {"p": "P"}, "'P' .* log_p=NAME"),
        (OWN.assign(P=np.log10(OWN.P)), {"log_p": "P"}, "'P' .* must be minus log10"),
        (OWN.assign(P=np.linspace(0.001, 0.999, VARIANTS)), {"log_p": "P"}, "never exceeds 1"),
        (OWN.assign(F=100 * OWN.SE), {"se": "SE", "frequency": "F"}, "percentages"),
        (pd.concat([OWN, OWN.assign(B=0.1)]), {"se": "SE"}, "phenotype=NAME"),
    ],
)
def test_wrong_column_is_named(files, b, names, message):
    with pytest.raises(ValueError, match=message):
        estimator().reduce(files({"column_names": {"b": NAMES | names}}, a=A, b=b))


def test_code_for_a_missing_error_costs_its_rows(files):
    b = B.assign(standard_error=B.standard_error.mask(B.index < 30, -9))
    line = estimator().reduce(files(a=A, b=b)).account().lines["b"]
    assert line.left_out == {"missing standard error": 30}


def test_alleles_are_not_passed_over(files):
    names = {"chromosome": "CHR", "position": "POS", "estimate": "B", "se": "SE"}
    with pytest.raises(ValueError, match=r"alleles in 'A1', 'A2'.*effect_allele"):
        estimator().reduce(files({"column_names": names}, b=OWN))
    ignored = files({"column_names": names | {"effect_allele": ""}}, b=OWN)
    assert estimator().reduce(ignored).studies.triplets[0] == "chr1_5"
    stated = OWN.rename(columns={"A1": "ALT", "A2": "REF"})
    assert_is_b(files({"column_names": names}, a=A, b=stated))


def test_z_score_of_gwas_ssf_with_a_stated_size(files):
    z = B.beta / B.standard_error
    b = B.drop(columns=["beta", "standard_error"]).assign(**{"z-score": z})
    studies = estimator().reduce(files({"column_names": {"n": "1e4"}}, b=b)).studies
    np.testing.assert_allclose(studies.estimate, z / 100)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("CHR SNP BP NMISS BETA SE R2 T P", "--linear"),
        ("gene logFC unshrunk.logFC logCPM PValue FDR", "glmTreat"),
    ],
)
def test_results_that_cannot_serve_are_refused(files, header, message):
    with pytest.raises(ValueError, match=message):
        estimator().reduce(files(a=pd.DataFrame(0.5, [0], header.split())))


def test_two_groups_of_studies_are_refused(files, tmp_path):
    moved = {"base_pair_location": A.base_pair_location + 1}
    source = files(a=A, b=ssf(3).assign(**moved), c=B, d=ssf(4).assign(**moved))
    message = r"studies 'b', 'd' shares almost no triplets with studies 'a', 'c'.*genome build"
    with pytest.raises(ValueError, match=message):
        estimator().reduce(source)
    with pytest.raises(ValueError, match=message):
        score_to_parts(estimator(), source, tmp_path / "out")
    assert len(estimator(allow="sparse-study").reduce(source).studies.triplets) == 2 * VARIANTS


def test_chain_of_overlaps_is_one_group(files):
    chain = {name: ssf(n)[60 * n : 60 * n + 80] for n, name in enumerate("abcd")}
    assert len(estimator().reduce(files(**chain)).studies.triplets) == 260


def test_file_that_was_lifted_over_can_be_allowed(files):
    def biobank(table, headings):
        columns = ["chromosome", "base_pair_location", "other_allele", "effect_allele", "beta"]
        return table[[*columns, "standard_error"]].set_axis(headings.split(), axis=1)

    finngen = biobank(A, "#chrom pos ref alt beta sebeta")
    source = files(a=finngen, b=biobank(B, "chr pos ref alt beta_b se_b"))
    with pytest.raises(ValueError, match=r"build 37 .* build 38 .*--allow builds"):
        estimator().reduce(source)
    assert_is_b(source, allow="builds")


@pytest.mark.parametrize("has_se", [False, True])
@pytest.mark.parametrize(
    ("group", "phenotype"),
    [([], "g"), (["1"], "g"), (["0.731", "3"], "g"), (["exon2", "1"], "exon2")],
    ids=["alone", "mean", "pca1", "best"],
)
def test_qtltools_gives_the_regressions_own_error(tmp_path, group, phenotype, has_se):
    """Its p-values are of t, far from normal in so few people, and it prints six digits."""
    random, lines, fits = np.random.default_rng(0), [], []
    for place, effect in enumerate(np.linspace(0, 3, 30), 1):
        x = random.binomial(2, 0.4, PEOPLE)
        fits.append(fit := stats.linregress(x, random.normal(effect * x)))
        numbers = [fit.pvalue, fit.rvalue**2, fit.slope, *[fit.stderr] * has_se]
        variant = f"30 1 1:{place}:A:G 1 {place} {place}"
        lines.append(["g 1 1 1 +", *group, variant, *(f"{n:g}" for n in numbers), "0\n"])
    (path := tmp_path / "nominals.txt").write_text("".join(map(" ".join, lines)))
    studies = estimator().reduce(StudyFiles({"a": path})).studies
    assert studies.triplets[0] == (phenotype, "chr1_1_A_G")
    np.testing.assert_allclose(studies.estimate, [fit.slope for fit in fits], rtol=1e-5)
    np.testing.assert_allclose(studies.se, [fit.stderr for fit in fits], rtol=1e-4)


def test_places_too_far_apart_for_one_number_join_alike(files):
    far = {"base_pair_location": A.base_pair_location * 2**32}
    studies = estimator().reduce(files(a=A.assign(**far)[::-1], b=B.assign(**far))).studies
    np.testing.assert_allclose(studies.by_label(studies.estimate), np.c_[A.beta, B.beta])


def test_study_needs_a_name(files):
    with pytest.raises(ValueError, match="empty name"):
        estimator().reduce(StudyFiles({"": files(a=A).files["a"]}))
