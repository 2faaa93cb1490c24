"""Genotype files are read in windows, with the tables that go with them."""

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from replicability import BatchReplicabilityEstimator, Matrices
from replicability.genome import GenotypeFiles, _individuals, read_individuals, score_to_parts
from replicability.genome import _runs as runs

SAMPLES = [str(number) for number in range(100, 160)]
STUDY = pd.Series(np.repeat(["A", "B"], 30), SAMPLES)
WINDOW = 150
BATCH = BatchReplicabilityEstimator(0.1, analysis="independent", random_state=0)


def fits(source):
    studies = BATCH.reduce(source).studies
    names = studies.triplets[studies.triplet].to_frame(index=False)
    return names.assign(study=studies.labels[studies.study], b=studies.estimate, se=studies.se)


def write_vcf(path, sites, cells, fields):
    kinds = "".join(f'##FORMAT=<ID={n},Number=1,Type={t},Description="">\n' for n, t in fields)
    contigs = "".join(f"##contig=<ID={name}>\n" for name in sites["#CHROM"].unique())
    body = sites.assign(QUAL=".", FILTER=".", INFO=".", FORMAT=":".join(n for n, _ in fields))
    body = body.join(pd.DataFrame(cells, columns=SAMPLES)).to_csv(sep="\t", index=False)
    path.write_text(f"##fileformat=VCFv4.2\n{contigs}{kinds}{body}")


@pytest.fixture
def data(tmp_path, monkeypatch):
    """The variants are in no order, and the windows overlap."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    sites = pd.DataFrame({"#CHROM": random.choice(["1", "23"], 80), "POS": random.permutation(80)})
    sites = sites.assign(POS=sites.POS * 10 + 1, ID=[f"v{i}" for i in range(80)], REF="A", ALT="G")
    calls = random.binomial(2, random.uniform(0.1, 0.9, (80, 1)), (80, 60))
    bim = {"sid": sites.ID, "chromosome": sites["#CHROM"], "bp_position": sites.POS}
    to_bed("g.bed", calls.T.astype(float), bim | {"iid": SAMPLES})
    spelled = np.array(["0/0", "0/1", "1/1"])[calls]
    write_vcf(tmp_path / "g.vcf", sites, spelled, [("GT", "String")])
    genes = pd.DataFrame({"#chr": ["chrX", "chr1", "chr1", "chr2"], "start": [400, 500, 300, 9]})
    genes = genes.assign(end=genes.start + 20, id=list("wxyz"))
    outcomes = pd.DataFrame(random.normal(size=(4, 60)), genes.id, SAMPLES)
    genes.join(outcomes, on="id").to_csv("y.bed", sep="\t", index=False)
    STUDY.to_csv("samples.csv")
    pairs = [
        (gene.id, site.ID)
        for _, gene in genes.iterrows()
        for _, site in sites.sort_values("POS").iterrows()
        if gene["#chr"] == "chr" + site["#CHROM"].replace("23", "X")
        and gene.start - WINDOW < site.POS <= gene.end + WINDOW
    ]
    pairs = pd.DataFrame(pairs, columns=["phenotype", "variant"])
    return Matrices(pd.DataFrame(calls, sites.ID, SAMPLES), outcomes, STUDY, pairs)


@pytest.mark.parametrize("genotypes", [pytest.param("g.bed", marks=pytest.mark.slow), "g.vcf"])
def test_windows_equal_the_matrices(data, monkeypatch, genotypes):
    monkeypatch.setattr(_individuals, "DOSAGES_AT_ONCE", 25 * len(SAMPLES))
    monkeypatch.setattr(runs, "BUCKET_ROWS", 50)
    source = GenotypeFiles(genotypes, "y.bed", "samples.csv", window=WINDOW)
    pd.testing.assert_frame_equal(fits(source), fits(data))
    score_to_parts(BATCH, source, "out")
    found = pd.read_parquet("out").set_index(["phenotype", "variant"]).directional
    assert found.to_dict() == BATCH.fit_transform(data).directional.to_dict()


def test_rare_variants_are_left_out_by_study(data, command):
    frequency = data.genotypes.T.groupby(STUDY).mean().T.loc[data.pairs.variant] / 2
    rare = (np.minimum(frequency, 1 - frequency) < 0.21).sum()
    words = "--genotypes g.bed --phenotypes y.bed --samples samples.csv --min-maf 0.21 --eps 0.1"
    words += f" --window {WINDOW} --analysis independent --out out.csv --overwrite"
    for extra in ([], ["--stream"]):
        printed = command("batch", *words.split(), *extra)
        for study in "AB":
            assert (
                f"{study}: {len(frequency)} read, {len(frequency) - rare[study]} usable" in printed
            )


def test_lists_without_headers_keep_their_first_lines(data):
    STUDY.to_csv("samples.csv", header=False)
    data.pairs[["variant", "phenotype"]].to_csv("pairs.txt", sep=" ", header=False, index=False)
    found = read_individuals("g.bed", "y.bed", "samples.csv", pairs="pairs.txt")
    pd.testing.assert_frame_equal(fits(found), fits(data))


def test_plinks_ids_are_no_covariates(data):
    age = pd.DataFrame({"age": np.random.default_rng(1).normal(size=60)}, SAMPLES)
    ids = pd.DataFrame({"#FID": 0, "IID": SAMPLES}, SAMPLES)
    ids.join(age).to_csv("covariates.txt", sep="\t", index=False)
    ids.assign(population=STUDY).to_csv("samples.csv", index=False)
    found = GenotypeFiles(
        "g.bed", "y.bed", "samples.csv", covariates="covariates.txt", window=WINDOW
    )
    expected = Matrices(data.genotypes, data.outcomes, STUDY, data.pairs, age)
    pd.testing.assert_frame_equal(fits(found), fits(expected))
    with pytest.raises(ValueError, match="'IID' name samples"):
        fits(Matrices(data.genotypes, data.outcomes, STUDY, data.pairs, ids.join(age)))


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        ("Integer", ["0/1:1", "./.:.", "1:1", "0:0"], [1, np.nan, 2, 0]),
        ("Float", ["0/1:0.5", ".:0.5", "1:0.75", "0:."], [0.5, 0.5, 1.5, np.nan]),
        ("Float", ["1:1", "0:0.25", "1:0.75", "0:0"], [2, 0.5, 1.5, 0]),
        ("Float", ["0/1:1", "1:2", "1:1.5", "0:0.25"], [1, 2, 1.5, 0.25]),
    ],
)
def test_dosages_run_from_0_to_2(data, tmp_path, kind, cells, expected):
    site = pd.DataFrame({"#CHROM": ["X"], "POS": 400, "ID": "v", "REF": "A", "ALT": "G"})
    write_vcf(tmp_path / "g.vcf", site, [cells * 15], [("GT", "String"), ("DS", kind)])
    found = read_individuals("g.vcf", "y.bed", "samples.csv", window=WINDOW).genotypes
    np.testing.assert_equal(found.iloc[0].to_numpy(), expected * 15)


def test_other_ploidies_can_be_allowed(data):
    doubled = Matrices(2 * data.genotypes, data.outcomes, STUDY, data.pairs)
    with pytest.raises(ValueError, match="between 0 and 2"):
        fits(doubled)
    studies = BatchReplicabilityEstimator(allow="dosages").reduce(doubled).studies
    np.testing.assert_allclose(studies.estimate, fits(data).b / 2)


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("family", [None, 0, SAMPLES], ids=["no FID", "FID 0", "FID as IID"])
def test_samples_are_found_without_plinks_headings(data, family, header):
    age = pd.DataFrame({"age": np.random.default_rng(1).normal(size=60)}, SAMPLES)
    ids = pd.DataFrame({"family": family, "person": SAMPLES}, SAMPLES).dropna(axis=1)
    ids.join(age).to_csv("covariates.txt", sep=" ", index=False, header=header)
    ids.assign(population=STUDY).to_csv("samples.csv", index=False, header=header)
    files = "g.bed", "y.bed", "samples.csv"
    found = read_individuals(*files, covariates="covariates.txt", window=WINDOW)
    assert found.study.to_dict() == STUDY.to_dict()
    pd.testing.assert_series_equal(found.covariates.squeeze(), age.age, check_names=False)


def test_studies_may_stand_before_their_samples(data):
    pd.Series(SAMPLES, STUDY).to_csv("samples.csv", header=False)
    found = read_individuals("g.bed", "y.bed", "samples.csv", window=WINDOW)
    assert found.study.to_dict() == STUDY.to_dict()
    pd.DataFrame({"id": SAMPLES, "sex": ["F", "M"] * 30}, STUDY).to_csv("samples.csv")
    with pytest.raises(ValueError, match="first or its third"):
        read_individuals("g.bed", "y.bed", "samples.csv", window=WINDOW)


@pytest.mark.filterwarnings("ignore:Samples that")
def test_study_whose_samples_are_absent_is_refused(data):
    pd.concat([STUDY, pd.Series("C", ["c1", "c2"])]).to_csv("samples.csv")
    source = GenotypeFiles("g.bed", "y.bed", "samples.csv", window=WINDOW)
    with pytest.raises(ValueError, match=r"no sample of 'C'.*'c1'.*--allow sparse-study"):
        fits(source)
    studies = BatchReplicabilityEstimator(allow="sparse-study").reduce(source).studies
    np.testing.assert_allclose(studies.estimate, fits(data).b)
