import os
import re
import shutil
import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from playwright.sync_api import sync_playwright
from replicability import BatchReplicabilityEstimator, ReplicabilityEstimator, checks, plots
from replicability._wording.phrases import percent
from replicability.datasets import simulate_eqtl
from replicability.report import batch_report, fit_report

pyplot.switch_backend("agg")
HOSTILE = [
    "<script>alert(1)</script>",
    "=1+1",
    "$x^$",
    "Αθήνα",
    "_hidden",
    "a very long name of a site, " * 3,
]


def fitted(count, measure=None):
    random = np.random.default_rng(count)
    labels = [*HOSTILE, *(f"Site {i}" for i in range(count))][:count]
    se = random.uniform(0.06, 0.1, count)
    table = pd.DataFrame({"study": labels, "y": random.normal(0.3, 0.15, count), "se": se})
    settings = {"se": "se", "outcome": "y", "engine": "native", "random_state": 0}
    return ReplicabilityEstimator(0.2, measure=measure, **settings).fit(table)


def every_plot(model):
    yield from (
        plot(model) for plot in (plots.forest, plots.densities, plots.table_by_k, plots.eps_curves)
    )
    yield plots.funnel(model)
    yield from (plots.prior_posterior(model, name) for name in ("beta", "tau_beta"))
    yield plots.leave_one_out(model.leave_one_out())
    yield plots.sensitivity(checks.prior_sensitivity(model, percentiles=[10, 50, 90]))
    yield plots.simulation(checks.simulation_calibration(model, n_simulations=5))


def other_plots():
    yield from (
        plot() for plot in (plots.shrinkage_curves, plots.forecast_curves, plots.miller_curves)
    )
    table = simulate_eqtl(
        300, dict(zip(HOSTILE, (120, 600, 350), strict=False)), summary=True, random_state=0
    )
    batch = BatchReplicabilityEstimator(0.1, se="se", outcome="estimate", random_state=0)
    result = batch.fit_transform(table)
    digest = batch.digest(table)
    yield from (plot(digest) for plot in (plots.sharing, plots.patterns, plots.discovery_curve))
    yield plots.probability_distribution(result)
    yield plots.effect_against_effect(batch.reduce(table), HOSTILE[0], HOSTILE[2], result=result)


def assert_legible(ax):
    figure = ax.figure
    figure.canvas.draw()
    unused = set()
    for axis, limits in [(ax.xaxis, ax.get_xlim()), (ax.yaxis, ax.get_ylim())]:
        ticks = axis.get_major_ticks()
        drawn = [tick for tick in ticks if min(limits) <= tick.get_loc() <= max(limits)]
        unused |= {tick.label1 for tick in axis.majorTicks if tick not in drawn}
    texts = [
        t for t in figure.findobj(Text) if t.get_visible() and t.get_text() and t not in unused
    ]
    boxes = {text: text.get_window_extent() for text in texts}
    assert len(boxes) > 5
    for text, box in boxes.items():
        assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners()), text
    assert [
        (a, b) for a, b in combinations(texts, 2) if boxes[a].padded(-0.5).overlaps(boxes[b])
    ] == []
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("count", "measure"),
    [(2, None), (6, None), (80, None), (2, "log_odds_ratio"), (7, "fisher_z"), (None, None)],
)
@pytest.mark.one_case_in(5)
def test_no_label_overlaps_or_is_cut_off(count, measure):
    for ax in other_plots() if count is None else every_plot(fitted(count, measure)):
        assert_legible(ax)


def test_forest_draws_the_fits_intervals_on_the_given_axes():
    model, (figure, ax) = fitted(3), pyplot.subplots()
    assert plots.forest(model, ax) is ax
    assert [label.get_text() for label in ax.get_yticklabels()[:3]] == HOSTILE[:3]
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    estimate, se = model.studies_[["estimate"]].to_numpy(), model.studies_[["se"]].to_numpy()
    np.testing.assert_allclose(ends, estimate + se * [-1.96, 1.96], atol=1e-4)
    pyplot.close(figure)


@pytest.fixture(scope="module")
def browser():
    if (program := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with warnings.catch_warnings(action="ignore"), sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def visit(browser, path, html):
    path.write_text(html, encoding="utf-8")
    page, incidents = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda incident: incidents.append(incident))
    page.on(
        "request", lambda r: r.url.startswith((path.as_uri(), "data:")) or incidents.append(r.url)
    )
    page.goto(path.as_uri())
    return page, incidents


def test_report_in_a_browser(browser, tmp_path):
    model = fitted(6)
    page, incidents = visit(browser, tmp_path / "r.html", fit_report(model, title=HOSTILE[0]))
    assert page.inner_text("h1") == HOSTILE[0]
    assert set(HOSTILE[:5]) <= set(page.locator("svg text").all_text_contents())
    assert page.locator("script").count() == 1
    assert page.inner_text("output") == "0.2"
    seen = set()
    for stop in range(9):
        page.locator("#eps").fill(str(stop))
        result = model.probabilities(eps=float(page.inner_text("output")), k=4)
        answers = page.locator(".answer").all_inner_texts()
        for answer, prefix in [(answers[1], "beta"), (answers[3], "new")]:
            expected = [percent(result[f"{prefix}_{c}"].item()) for c in ("pos", "neg", "null")]
            assert sorted(re.findall(r"(?:under |over )?\d+%", answer)) == sorted(expected)
        seen.add(page.inner_text("#verdict").split(".")[0])
    assert {
        "The effect replicates",
        "The studies agree that there is no effect of practical size",
    } < seen
    assert incidents == []


def test_batch_report_in_a_browser(browser, tmp_path):
    table = simulate_eqtl(200, dict.fromkeys(HOSTILE[:3], 300), summary=True, random_state=0)
    names = [*HOSTILE, '"><img src=x onerror=alert(1)>', *(f"Gene {i}" for i in range(193))]
    table["triplet"] = np.array(names)[table.triplet]
    batch = BatchReplicabilityEstimator(0.1, se="se", outcome="estimate", random_state=0).fit(table)
    page, incidents = visit(browser, tmp_path / "r.html", batch_report(batch, table))
    page.locator("#eps").fill("6")
    result = batch.probabilities(table, eps=float(page.inner_text("output")))
    count = int(((result.directional >= 0.95) & (result.status == "ok")).sum())
    assert f"at least 95%, in {count} of the 200 triplets" in page.inner_text("#verdict")

    def column(number):
        return page.locator(f"#listing tbody tr:visible td:nth-child({number})").all_text_contents()

    ranked = column(2)
    assert sorted(ranked) == sorted(names)
    assert page.locator("script").count() == 1
    effects = batch.by_study(table).query("study == @HOSTILE[0]").effect_mean.sort_values()
    heading = page.get_by_role("button", name=HOSTILE[0])
    heading.click()
    assert column(2) == list(effects.index)
    heading.click()
    assert column(2) == list(effects.index[::-1])
    page.get_by_role("button", name="Effect").click()
    page.fill("#search", "GENE 1")
    genes = [name for name in column(2) if re.fullmatch(r"Gene 1\d?", name)]
    assert genes == [f"Gene {i}" for i in (1, *range(10, 20))]
    page.fill("#search", "<script>")
    assert column(2) == HOSTILE[:1]
    page.fill("#search", "")
    page.get_by_role("button", name="Rank").click()
    assert column(2) == ranked
    assert incidents == []


@pytest.mark.parametrize(
    ("file", "options", "story"),
    [
        ("manylabs1_anchoring", "high_anchor guess 1000", "The effect replicates."),
        ("manylabs2_incidental_anchors", "p97 percent_sold 3", "agree that there is no effect"),
        ("manylabs2_direction_ses", "high_ses north 10", "differs from study to study"),
    ],
)
@pytest.mark.one_case_in(3)
def test_real_reports_tell_the_right_story(shared, command, tmp_path, file, options, story):
    named = [
        w
        for pair in zip(("--predictor", "--outcome", "--eps"), options.split(), strict=True)
        for w in pair
    ]
    named += ["--study", "site", "--engine", "native", "--report", tmp_path / "r.html"]
    command("fit", shared / "data" / f"{file}.csv", *named)
    assert (
        story
        in re.search('id="verdict"[^>]*>(.*)</p>', (tmp_path / "r.html").read_text("utf-8"))[1]
    )


def test_methods_say_what_was_done():
    assert "HC2" not in fit_report(fitted(2))
    robust = ReplicabilityEstimator(5000, outcome="y", robust=True, engine="native")
    page = fit_report(robust.fit(simulate_eqtl(random_state=0)))
    assert "HC2" in page
    assert "5e+03" not in page


def test_notebook_shows_the_answers_once_fitted():
    assert "Would a new study agree?" in fitted(3)._repr_mimebundle_()["text/html"]
    assert "Would a new" not in ReplicabilityEstimator(0.1)._repr_html_()
