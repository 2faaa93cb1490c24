"""The verdict is the one that a reader would give, and its sentences agree with its numbers."""

import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from replicability import ReplicabilityEstimator
from replicability._wording.answers import tell
from replicability._wording.scale import Scale
from replicability._wording.verdict import word
from replicability.datasets import load_bcg
from scipy import stats

NEGATIVE = ("does_not_replicate", "no_effect", "conflict", "reversed")
SUPPORTED = ("replicates", "rests_on_one_study", "rests_on_small_studies")


def fit(estimate, se, eps=0.1, labels=None, **settings):
    labels = range(len(estimate)) if labels is None else labels
    table = pd.DataFrame({"study": labels, "y": np.array(estimate), "se": np.array(se)})
    settings = {"engine": "native", "random_state": 0} | settings
    return ReplicabilityEstimator(eps, outcome="y", se="se", **settings).fit(table)


@pytest.mark.parametrize(
    ("estimate", "se", "original", "kind", "words"),
    [
        ([0.4, 0.4, 0.4], 0.1, None, "replicates", "The effect replicates."),
        ([0.8, 0.8, -0.8, -0.8], 0.1, None, "conflict", "The studies conflict."),
        ([0.6, -0.6], 0.05, None, "conflict", "The studies conflict."),
        ([0.6, -0.6], 0.05, 0, "reversed", "The effect is reversed."),
        ([0.6, -0.4, -0.35], 0.1, 0, "reversed", "both replications have an effect below -0.1"),
        ([0.6, -0.4, -0.35], 0.1, None, "rests_on_one_study", "Study 0 clearly shows the opposite"),
        ([0.6, -0.4, -0.35], [0.2, 0.1, 0.1], None, "replicates", "but not in every study"),
        ([0.6, 0.5, -0.5], 0.05, 0, "conflict", "The replications conflict."),
        ([0, 0, 0], 10, None, "too_weak", "Too weak to say."),
        ([1, 0.5, 0.5], [0.01, 2, 2], None, "rests_on_one_study", "without study 0"),
        ([0.4, -0.04], [0.12, 0.026], None, "does_not_replicate", "does not replicate."),
        ([0.4, -0.04], [0.12, 0.026], 0, "no_effect", "does not replicate: the replication shows"),
        ([0.6, 0.3], 0.2, 0, "rests_on_one_study", "rests on the original"),
        ([0.6, 0.15], [0.2, 0.1], 0, "uncertain", "The probability is 69%"),
        ([0.6, 0.2], [0.2, 0.5], 0, "too_weak", "The replication is not precise enough"),
        ([0.03, 0.04, 0.035], 0.005, None, "no_effect", "real but smaller than eps"),
        ([0.6, -0.04], [0.2, 0.005], 0, "no_effect", "below 0, against the original's direction"),
    ],
)
def test_examples_read_as_a_reader_would_say(estimate, se, original, kind, words):
    verdict = fit(estimate, se, original=original).verdict()
    assert verdict.kind == kind
    assert words in str(verdict)


def test_no_effect_is_called_real_only_if_it_is_clearly_not_zero():
    assert "real" not in str(fit([0.01, -0.01, 0.005], 0.02).verdict())


@pytest.mark.parametrize("original", [None, 0, 1])
@pytest.mark.one_case_in(3)
def test_one_precise_study_beside_two_crude_ones_never_replicates(original):
    random = np.random.default_rng(0)
    for _ in range(40):
        crude = random.uniform(2, 50)
        estimate = [random.uniform(0.3, 3), *crude * random.uniform(-1, 1, 2)]
        verdict = fit(estimate, [0.02, crude, crude], original=original).verdict()
        assert verdict.kind != "replicates"


@pytest.mark.parametrize("original", [None, 0])
@pytest.mark.one_case_in(2)
def test_replication_projects(shared, original):
    pairs = pd.read_csv(shared / "reference" / "rprojects.csv")
    kinds = pd.Series(
        fit([one.fiso, one.fisr], [one.se_fiso, one.se_fisr], original=original).verdict().kind
        for one in pairs.itertuples()
    )
    failed, succeeded = kinds[pairs.pr >= 0.05], kinds[pairs.pr < 0.05]
    assert (len(failed), len(succeeded)) == (72, 71)
    assert failed.isin(NEGATIVE).sum() >= 28
    assert (failed == "replicates").sum() <= 4
    assert (succeeded == "replicates").sum() >= 62
    assert succeeded.isin(NEGATIVE).sum() <= 1
    assert kinds[pairs.nr == 1488].item() in NEGATIVE


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("lau1992", "replicates"),
        ("nielweise2007", "replicates"),
        ("mcdaniel1994", "replicates"),
        ("egger2001", "rests_on_small_studies"),
        ("lehmann2018", "rests_on_small_studies"),
    ],
)
def test_settled_and_refuted_literatures(shared, name, kind):
    studies = pd.read_csv(shared / "data" / "metadat_sets.csv").query("set == @name")
    model = fit(studies.estimate, studies.se)
    assert (model.verdict().kind, model.diagnostics_["status"]) == (kind, "ok")


def literature(random, count, effect, selected):
    """Small studies have 20 to 80 people an arm, and the large one has 1,000."""
    se = np.sqrt(2 / np.append(random.integers(20, 81, count - 1), 1000))
    z = random.standard_normal(count)
    if selected:
        z[:-1] = stats.truncnorm.rvs(1.96, np.inf, size=count - 1, random_state=random)
    return effect + se * z, se


@pytest.mark.slow
@pytest.mark.parametrize("count", [7, 15])
@pytest.mark.parametrize(("effect", "least", "most"), [(0, 0, 0.05), (0.35, 0.9, 1)])
def test_simulated_literatures(count, effect, least, most):
    random = np.random.default_rng(count)
    kinds = Counter(
        fit(*literature(random, count, effect, selected=effect == 0), mcse=0.02).verdict().kind
        for _ in range(300)
    )
    print(kinds)
    assert least <= kinds["replicates"] / 300 <= most


def random_studies(random):
    count = random.choice([2, 2, 3, 4, 6, 9])
    se = random.lognormal(-2.3, 1, count)
    truth = random.choice([0, 0.1, 0.5]) + random.choice([0, 0.1, 0.6]) * random.normal(size=count)
    return truth + se * random.normal(random.choice([0, 0, 2]), 1, count), se


@pytest.mark.thorough
def test_no_verdict_disagrees_with_its_probabilities():
    random, seen = np.random.default_rng(1), set()
    for _ in range(400):
        estimate, se = random_studies(random)
        model = fit(estimate, se, mcse=0.02)
        verdict, k = model.verdict(), len(se) // 2 + 1
        kind, text, draws = verdict.kind, str(verdict), model.posterior_["beta_s"].to_numpy()
        above, below = (draws > 0.1).sum(axis=2), (draws < -0.1).sum(axis=2)
        p = max(np.mean(above >= k), np.mean(below >= k))
        null, opposite = np.mean(len(se) - above - below >= k), np.mean(above * below > 0)
        seen.add(kind)

        assert verdict.probability == pytest.approx(p)
        assert (kind in SUPPORTED) == (p >= 0.8)
        assert (kind == "no_effect") == (null >= 0.8)
        assert (kind == "conflict") == (p <= 0.2 and null < 0.8 and opposite >= 0.8)
        assert (kind in ("too_weak", "uncertain")) == (0.2 < p < 0.8)
        is_weak = model.diagnostics_["status"] == "weak_evidence"
        assert is_weak == (kind in ("too_weak", "rests_on_one_study"))

        cited = {"no_effect": null, "conflict": opposite}.get(kind, p)
        stated = re.search(r"The probability is (?:just )?(?:under |over )?(\d+)%", text)
        assert abs(int(stated[1]) - 100 * cited) <= 1
        sure = {"replicates": p, "no_effect": null, "does_not_replicate": 1 - p}.get(kind, 1)
        assert ("probably" in text) == (sure < 0.95)
        if "differs from study to study" in text:
            q = np.sum(((estimate - np.average(estimate, weights=se**-2)) / se) ** 2)
            assert stats.chi2.sf(q, len(se) - 1) < 0.05
    assert len(seen) == 8


@pytest.mark.thorough
def test_sign_unit_and_order_change_no_verdict_away_from_a_threshold():
    random, compared = np.random.default_rng(2), Counter()
    for _ in range(200):
        estimate, se = random_studies(random)
        original = random.choice([None, 0])
        model = fit(estimate, se, original=original)
        shares = model._judge(0.1).shares
        deciding = np.array([shares[name] for name in ("pos", "neg", "null", "opposite")])
        if abs(deciding[:, None] - [0.2, 0.8]).min() < 0.04:
            continue
        unit, order = 10 ** random.uniform(-6, 6), random.permutation(len(se))
        # New labels give each study other random numbers too.
        changed = fit(
            -unit * estimate[order],
            unit * se[order],
            0.1 * unit,
            labels=[f"site {number}" for number in order],
            original=None if original is None else "site 0",
        ).verdict()
        verdict = model.verdict()
        assert changed.kind == verdict.kind
        assert changed.probability == pytest.approx(verdict.probability, abs=0.05)
        if verdict.kind in SUPPORTED or original is not None:
            assert changed.direction == -verdict.direction
        compared[verdict.kind] += 1
    assert compared.total() > 140
    assert len(compared) >= 8


def test_the_original_is_no_evidence_and_changes_no_probability():
    others, se = [0.2, 0.1, 0.15], [0.1] * 4
    modest, huge = (fit([claim, *others], se, original=0) for claim in (0.2, 5))
    alone = fit(others, se[1:], mcse=0.003).verdict()
    assert (huge.verdict().k, alone.k) == (2, 2)
    assert modest.verdict().probability == huge.verdict().probability
    assert huge.verdict().probability == pytest.approx(alone.probability, abs=0.03)
    assert huge.probabilities().identical(fit([5, *others], se).probabilities())


def test_one_replication_has_its_own_exact_probability():
    verdict = fit([-0.5, -0.3], [0.2, 0.1], original=0).verdict()
    assert verdict.probability == pytest.approx(stats.norm.cdf(2))
    assert (verdict.direction, verdict.k, verdict.original) == (-1, 1, 0)


def test_an_original_of_exactly_zero_makes_no_claim():
    assert fit([0, 0.5, 0.5], 0.1, original=0).verdict() == fit([0, 0.5, 0.5], 0.1).verdict()


def test_heterogeneity_is_named_only_where_the_data_show_it():
    bcg = load_bcg()
    differing = fit(bcg.log_risk_ratio, bcg.se).verdict()
    assert differing.kind == "replicates"
    assert "differs from study to study" in str(differing)
    alike = fit([0.4, 0.4], 0.12)
    (story,) = tell(alike, [0.1])
    assert alike.probabilities()["new_pos"] < 0.9
    assert "differ" not in story.verdict
    assert "show no clear differences" in story.facets[3].answer


def test_a_low_answer_one_by_one_is_explained():
    (noisy,), (precise,) = (tell(fit([0.0] * 40, se), [0.1]) for se in (0.2, 0.01))
    assert noisy.verdict.startswith("The studies agree that there is no effect")
    assert "The pooled answer is surer" in noisy.facets[0].answer
    assert "pooled" not in precise.facets[0].answer


def test_a_k_below_the_majority_does_not_hide_the_other_side():
    with pytest.warns(UserWarning, match="no majority"):
        model = fit([0.5, 0.5, 0.5, 0, 0, 0], 0.02, k=3)
    assert "3 is no majority" in str(model.verdict())


@pytest.mark.parametrize(("p", "words"), [(0.7996, "just under 80%"), (0.2004, "just over 20%")])
def test_rounding_crosses_no_threshold(p, words):
    found = fit([0.15, 0.1], 0.1)._judge(0.1)
    assert words in str(word(replace(found, shares=found.shares | {"pos": p}), Scale.of(None)))


def test_a_fit_that_did_not_converge_says_so_first():
    model = fit([0.4, 0.4], 0.1)
    model._adopt(replace(model._fit, sampling=replace(model._fit.sampling, status="divergences")))
    assert not model.verdict().converged
    assert str(model.verdict()).startswith("The sampler has not converged (divergences).")


def test_every_output_gives_the_same_verdict(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"study": ["1", "2", "3"], "estimate": [0.6, -0.3, -0.2], "se": 0.1})
    table.to_csv("t.csv", index=False)
    files = "--out", "r.json", "--report", "r.html", "--save", "r.nc"
    printed = command("fit", "t.csv", "--se", "se", "--eps", 0.1, "--original", 1, *files)
    model = ReplicabilityEstimator.load("r.nc")
    verdict = model.verdict()
    (written,) = json.loads((tmp_path / "r.json").read_text())["verdicts"]
    assert (written["kind"], written["text"]) == ("reversed", str(verdict))
    assert written["probability"] == verdict.probability
    assert printed.startswith(str(verdict))
    opening = str(verdict).partition(", against")[0]
    assert opening in (tmp_path / "r.html").read_text("utf-8")
    assert opening in model._repr_html_()
    assert "replications conflict" in command("fit", "r.nc", "--original", 2)
    assert "no usable study '4'" in command("fit", "r.nc", "--original", 4, code=2)
