import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator
from replicability.datasets import simulate_eqtl
from replicability.genome import _runs
from replicability.report import _batch, batch_report
from replicability.report._page import Picture

TABLE = simulate_eqtl(300, shared=0.3, specific=0.2, summary=True, random_state=0)


def batch(eps=0.1, **settings):
    return BatchReplicabilityEstimator(eps, se="se", outcome="estimate", random_state=0, **settings)


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    """Drawing takes most of a report's time, and the browser's test covers it."""

    def picture(caption, draw, size, heading=""):
        return Picture(caption, "", heading)

    monkeypatch.setattr(_batch, "picture", picture)


def text_of(page, id):
    return unescape(re.search(f'id="{id}"[^>]*>(.*)</p>', page)[1])


def rows_of(page):
    rows = re.findall(r"<tr>(<td.*)</tr>", page)
    return [[unescape(cell) for cell in re.findall(r"<td[^>]*>([^<]*)</td>", row)] for row in rows]


@pytest.mark.parametrize("route", [[], ["--stream"]])
def test_report_counts_all_rows_of_the_result(command, tmp_path, monkeypatch, route):
    monkeypatch.setattr(_runs, "BUCKET_ROWS", 350)
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    options = "--se", "se", "--eps", 0.1, "--fdr", 0.05, "--out", tmp_path / "o.parquet"
    command("batch", tmp_path / "t.csv", *options, *route, "--report", tmp_path / "r.html")
    rows, page = pd.read_parquet(tmp_path / "o.parquet"), (tmp_path / "r.html").read_text("utf-8")
    shared, specific, opposite = (rows[["directional", "specific", "opposite"]] >= 0.95).sum()
    assert text_of(page, "verdict").startswith(
        f"{rows.discovery.sum()} of the 300 triplets are discoveries at a false discovery rate"
    )
    assert f"in {shared} triplets, and specific to one study in {specific}. " in page
    assert f"opposite effects in {opposite}. " in page
    listed = {row[1] for row in rows_of(page) if row[3] == "yes"}
    assert listed == set(rows.triplet[rows.discovery].astype(str))
    assert re.findall("<h3>(.*)</h3>", page) == [row[1] for row in rows_of(page)[:5]]


def test_without_a_list_the_report_claims_no_error_rate():
    page = batch_report(batch().fit(TABLE), TABLE, fdr=None)
    assert "discover" not in page.lower()


def test_report_leads_with_an_eps_that_hides_the_effects():
    fitted = batch(5.0).fit(TABLE)
    page = batch_report(fitted, TABLE)
    assert "is larger than all" in text_of(page, "warning")
    assert page.index('id="warning"') < page.index('id="verdict"')
    assert 'id="warning"' not in batch_report(fitted.set_params(eps=0), TABLE)


def test_a_few_effects_are_one_table_even_if_some_cannot_be_judged():
    table = TABLE[TABLE.triplet < 7].iloc[2:]
    table = table.assign(triplet=table.triplet.map("Effect {}".format))
    fitted = batch().fit(table)
    page = batch_report(fitted, table)
    assert "triplet" not in page.lower()
    assert "1 has no verdict" in text_of(page, "verdict")
    rows, result = rows_of(page), fitted.transform(table)
    assert rows[-1][:3] == ["Effect 0", "no verdict", ""]
    shown = re.findall(r'<td>(Effect \d)</td><td[^>]*>[^<]*</td><td data-v="([^"]+)"', page)
    names, probabilities = zip(*shown, strict=True)
    np.testing.assert_allclose(
        np.float64(probabilities), result.directional[list(names)], atol=1e-6
    )


@pytest.mark.slow
def test_many_labs(shared, command, tmp_path):
    options = ["--triplet", "description", "--study", "site", "--se", "se", "--eps", "0.1", "--out"]
    data = shared / "data" / "manylabs2_site_effects.csv"
    command("batch", data, *options, tmp_path / "o.csv", "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    verdicts = {row[0].partition(" (")[0]: row[1] for row in rows_of(page)}
    assert len(verdicts) == 26
    assert (verdicts["Framing"], verdicts["Incidental Anchors"]) == ("replicates", "no effect")
    assert "triplet" not in page.lower()


def test_report_by_gene_is_about_the_list_of_genes(command, tmp_path, monkeypatch):
    monkeypatch.setattr(_runs, "BUCKET_ROWS", 350)
    TABLE.assign(gene=(TABLE.triplet // 2).map("G{}".format)).to_csv(
        tmp_path / "t.csv", index=False
    )
    options = "--se", "se", "--eps", 0.1, "--by", "gene", "--stream", "--out", tmp_path / "o"
    command("batch", tmp_path / "t.csv", *options, "--report", tmp_path / "r.html")
    genes, page = pd.read_csv(tmp_path / "o_by_gene.csv"), (tmp_path / "r.html").read_text("utf-8")
    assert "<h1>Which genes replicate?" in page
    assert text_of(page, "verdict").startswith(f"{genes.discovery.sum()} of the 150 genes are")
    assert "the rate counts genes. The prior was learned from these" in text_of(page, "caveat")
    assert [(row[1], int(row[6])) for row in rows_of(page)] == list(
        zip(genes.gene, genes.lead, strict=True)
    )
    assert re.findall("<h3>(.*)</h3>", page)[0] == f"{genes.gene[0]} {genes.lead[0]}"


def test_report_says_where_the_prior_came_from(command, tmp_path):
    noise = simulate_eqtl(6000, shared=0, specific=0, summary=True, random_state=0)
    chosen = noise.query("study == 'simulated_1' and abs(estimate / se) > 1.64").triplet
    noise[noise.triplet.isin(chosen)].to_csv(tmp_path / "hits.csv", index=False)
    batch().fit(TABLE).save(tmp_path / "all.nc")

    def report(*remedy):
        options = "--se", "se", "--eps", 0.1, "--fdr", 0.05, "--out", tmp_path / "o.csv"
        options += "--overwrite", "--report", tmp_path / "r.html"
        command("batch", tmp_path / "hits.csv", *options, *remedy)
        return (tmp_path / "r.html").read_text("utf-8")

    page = report("--learn-from", tmp_path / "all.nc")
    assert "learned from a separate set of tests" in text_of(page, "caveat")
    assert "nominal" not in page
    page = report("--selected-in", "simulated_1")
    assert "given that study 'simulated_1' selected them" in text_of(page, "methods")
    page = report("--allow", "selected")
    assert "nominal false discovery rate" in text_of(page, "verdict")
    assert "selected hits" in text_of(page, "warning")
