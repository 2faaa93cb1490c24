"""A fit is one frozen state, which only a successful `fit` replaces."""

import copy
import inspect
import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from replicability import (
    BatchReplicabilityEstimator,
    InputError,
    Priors,
    ReplicabilityEstimator,
    StandardizedEffect,
    checks,
    planning,
)
from replicability._data.prior_table import PriorTable
from replicability._data.studies import Studies
from replicability._engines import native
from replicability._mixture import learning
from replicability.datasets import simulate_eqtl
from sklearn.exceptions import NotFittedError

ROWS = simulate_eqtl(sizes=(40, 90, 60, 30), effect_sd=0.3, heterogeneity=0.2, random_state=4)
OTHER_ROWS = simulate_eqtl(sizes=(50, 50, 50), effect_sd=2, random_state=5).assign(extra=0)
SUMMARY = simulate_eqtl(120, summary=True, random_state=0)
OTHER_SUMMARY = simulate_eqtl(150, effect_sd=2, summary=True, random_state=1).assign(extra=0)


def one_effect(eps=0.2, **settings):
    return ReplicabilityEstimator(eps, outcome="y", engine="native", random_state=0, **settings)


def batch(**settings):
    return BatchReplicabilityEstimator(0.1, outcome="estimate", se="se", random_state=0, **settings)


def answers(model):
    """These results use the studies, the priors and the draws between them."""
    return xr.DataTree.from_dict(
        {
            "hierarchical": model.probabilities(),
            "independent": model.probabilities("independent"),
            "prior": model.probabilities("prior"),
            "leave_one_out": model.leave_one_out(),
            "sensitivity": checks.prior_sensitivity(model, percentiles=[30]),
            "plan": planning.new_study(model, n=50),
        }
    )


def attributes(model):
    """The result is a copy of every fitted attribute, in a form that `==` compares."""
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    values = {name: getattr(model, name) for name in names}
    return {n: v.to_dict() if isinstance(v, xr.Dataset) else repr(v) for n, v in values.items()}


def interrupt(*arguments, **keywords):
    raise KeyboardInterrupt


def test_editing_an_attribute_changes_no_answer():
    model = one_effect().fit(ROWS)
    before, shown = answers(model), attributes(model)
    studies, posterior = model.studies_, model.posterior_
    studies["estimate"] = 9.0
    studies["used"] = False
    posterior["beta_s"] = 0 * posterior["beta_s"]
    model.eps_[...] = 9
    model.diagnostics_["status"] = "edited"
    model.to_datatree()["posterior/beta_new"].values[...] = 9
    xr.testing.assert_identical(answers(model), before)
    assert attributes(model) == shown


@pytest.mark.parametrize("copied", [lambda m: m, lambda m: pickle.loads(pickle.dumps(m))])
def test_the_fit_cannot_be_written_to(copied):
    model = copied(one_effect().fit(ROWS))
    for name in attributes(model):
        with pytest.raises(AttributeError, match="no setter"):
            setattr(model, name, None)
    for draws in (model.posterior_, model.independent_posterior_, model.draws()):
        with pytest.raises(ValueError, match="read-only"):
            draws["beta_s"].values[0] = 9
    with pytest.raises(FrozenInstanceError):
        model.priors_.beta_scale = 9


def test_editing_a_batchs_attributes_or_settings_changes_no_answer():
    labels = list(SUMMARY.study.unique())
    given = pd.DataFrame(np.where(np.eye(len(labels)), 1, 0.3), labels, labels)
    model = batch(error_correlation=given).fit(SUMMARY)
    before = model.transform(SUMMARY).join(model.discoveries(SUMMARY))
    for matrix in (given, model.error_correlation_):
        matrix.iloc[:, :] = np.eye(len(labels))
    for values in model.mixture_.data_vars.values():
        values.values[...] = 0
    model.set_params(error_correlation=0.9, priors=Priors(beta_scale=9), random_state=1)
    after = model.transform(SUMMARY).join(model.discoveries(SUMMARY))
    pd.testing.assert_frame_equal(after, before, check_exact=True)


def test_settings_of_the_model_wait_for_the_next_fit():
    model = one_effect().fit(ROWS)
    before = answers(model)
    model.set_params(priors=Priors(beta_scale=1e-3), robust=True, random_state=1)
    xr.testing.assert_identical(answers(model), before)


def test_studies_and_priors_are_not_rebuilt_for_each_answer(monkeypatch):
    model = one_effect().fit(ROWS)
    before = answers(model)
    monkeypatch.setattr(Studies, "from_frame", interrupt)
    monkeypatch.setattr(PriorTable, "to_priors", interrupt)
    xr.testing.assert_identical(answers(model), before)


@pytest.mark.parametrize("eps", [0.45, [0.05, 0.6], StandardizedEffect(0.3)], ids=str)
def test_a_new_eps_moves_the_attribute_with_the_results(eps, tmp_path):
    model = one_effect().fit(ROWS).set_params(eps=eps)
    model.save(tmp_path / "fit.nc")
    for found in (model, ReplicabilityEstimator.load(tmp_path / "fit.nc")):
        np.testing.assert_array_equal(found.eps_, one_effect(eps).fit(ROWS).eps_)
        np.testing.assert_array_equal(found.leave_one_out().eps, found.eps_)
        result = found.probabilities()
        np.testing.assert_array_equal(result.eps, found.eps_)
        counted = (found.posterior_["beta"] > result.eps).mean(("chain", "draw"))
        np.testing.assert_allclose(result.beta_pos, counted)


def test_the_status_follows_a_new_eps():
    noise = pd.DataFrame({"study": list("abc"), "y": 0.0, "se": 1.0})
    model = one_effect(0.1, se="se").fit(noise)
    assert model.diagnostics_["status"] == model.probabilities().status == "weak_evidence"
    model.set_params(eps=5)
    assert model.diagnostics_["status"] == model.probabilities().status == "ok"


def test_a_failed_refit_leaves_the_earlier_fit(monkeypatch):
    model = one_effect(original="simulated_4").fit(ROWS)
    before, shown = answers(model), attributes(model)
    with pytest.raises(InputError, match="no usable study"):
        model.fit(OTHER_ROWS)
    # The independent analysis is the last thing that a fit samples.
    with monkeypatch.context() as patch:
        patch.setattr(native, "sample_independent", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.set_params(original=None).fit(OTHER_ROWS)
    xr.testing.assert_identical(answers(model.set_params(original="simulated_4")), before)
    assert attributes(model) == shown


def test_a_failed_refit_leaves_the_earlier_batch():
    model = batch().fit(SUMMARY)
    before, shown = model.transform(SUMMARY), attributes(model)
    # The correlation is checked only after the priors have been learned.
    with pytest.raises(InputError, match="error_correlation"):
        model.set_params(error_correlation=2).fit(OTHER_SUMMARY)
    pd.testing.assert_frame_equal(model.transform(SUMMARY), before, check_exact=True)
    assert attributes(model) == shown


def test_a_failed_first_fit_leaves_no_fit():
    model = batch(error_correlation=2)
    with pytest.raises(InputError):
        model.fit(SUMMARY)
    assert attributes(model) == {}
    with pytest.raises(NotFittedError):
        model.transform(SUMMARY)


def test_a_refit_keeps_nothing_of_the_earlier_batch():
    model = batch().fit(SUMMARY)
    model.discoveries(SUMMARY)
    earlier = copy.copy(model)
    reduced = model.reduce(OTHER_SUMMARY)
    fresh = batch().fit(reduced)
    assert attributes(model.fit(reduced)) == attributes(fresh) != attributes(earlier)
    xr.testing.assert_identical(model.mixture_, fresh.mixture_)


@pytest.mark.parametrize("triplets", [30, 120])
def test_looking_at_a_batch_solves_nothing(triplets, monkeypatch):
    model = batch(analysis="hierarchical").fit(SUMMARY[SUMMARY.triplet < triplets])
    monkeypatch.setattr(learning, "learn_prior", interrupt)
    assert "BatchReplicabilityEstimator" in model._repr_mimebundle_()["text/html"]
    assert "priors_" in dict(inspect.getmembers(model))
