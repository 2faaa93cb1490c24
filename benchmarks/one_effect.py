"""Every Python operation on one effect. Those without a peer stand beside the fit on Stan."""

import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from common import SEED, against, best, close, compare, direct_stan
from counting import EPS, with_numpy
from inputs import SUMMARY, sites
from matplotlib.figure import Figure
from oracles import assert_agree
from replicability import (
    ReplicabilityEstimator,
    checks,
    planning,
    plots,
    replication_probabilities,
    report,
    scorers,
)
from replicability._models.verdict import LEAST_FOR_TREND
from scipy import stats


class Case:
    def __init__(self, count):
        self.table = table = sites(count)
        self.model = ReplicabilityEstimator(EPS, outcome="y", random_state=SEED)
        self.fit, _ = best(partial(self.model.fit, table), 2)
        self.result = self.model.probabilities()
        centred = table.assign(x=table.x - table.groupby("study").x.transform("mean"))
        self.direct, draws = direct_stan(centred, self.model.priors_)
        self.expected = replication_probabilities(
            draws["beta_s"], draws["beta"], EPS, beta_new=draws["beta_new"]
        )

    def draws(self, name):
        values = self.model.posterior_[name].to_numpy()
        return values.reshape(-1, *values.shape[2:])

    def variant(self, **settings):
        return ReplicabilityEstimator(**self.model.get_params() | settings)


def agree(found, expected):
    """Thousands of probabilities are compared, so chance alone reaches four errors."""
    assert_agree(found.drop_vars("cond"), expected, limit=5.5)


def fit(case, engine):
    seconds, model = best(partial(case.variant(engine=engine).fit, case.table), 2)
    agree(model.probabilities(), case.expected)
    return seconds, case.direct


def other_model(case, **settings):
    """The native sampler is the check."""
    table = case.table.assign(age=np.cos(case.table.index))
    table = case.model.studies_.reset_index() if "se" in settings else table
    seconds, model = best(partial(case.variant(**settings).fit, table), 1)
    twin = case.variant(**settings, engine="native").fit(table)
    agree(model.probabilities(), twin.probabilities())
    return seconds, case.direct


def probabilities(case):
    arrays = [case.draws(name) for name in ("beta_s", "beta", "beta_new")]
    return against(
        case.model.probabilities,
        partial(with_numpy, *arrays),
        lambda found, expected: close(found["val_overall"], expected["val_overall"][0]),
    )


def score(case):
    seconds, found = best(partial(case.model.score, case.table), 1)
    assert abs(found - case.expected.directional.sel(k=case.model._headline_k())) < 0.06
    return seconds, case.direct


def verdict(case):
    seconds, found = best(case.model.verdict, 1)
    close(found.probability, case.model.score())
    return seconds, case.fit


def subgroups(case):
    table = case.table.assign(half=case.table.study % 2)
    seconds, found = best(case.variant(subgroup="half").fit(table).subgroups, 1)
    assert found["studies"].sum() == table.study.nunique()
    return seconds, case.fit


def leave_one_out(case):
    seconds, found = best(case.model.leave_one_out)
    rest = case.variant(engine="native").fit(case.table[case.table.study > 0])
    assert abs(found.predicted_pos[0] - rest.probabilities().new_pos) < 0.06
    return seconds, case.direct


def sensitivity(case):
    seconds, case.sensitivity = best(partial(checks.prior_sensitivity, case.model), 2)
    agree(case.sensitivity.sel(percentile=50), case.result)
    return seconds, case.direct


def simulation(case):
    seconds, case.simulation = best(partial(checks.simulation_calibration, case.model), 2)
    # Heterogeneity makes a new study likelier to go against the generative effect.
    against_it = case.simulation["new_neg" if np.median(case.draws("beta")) > 0 else "new_pos"]
    assert against_it[-1] > against_it[0]
    assert not case.simulation.unsettled.any()
    return seconds, case.direct


def predictive(case):
    seconds, found = best(partial(checks.predictive_check, case.model, case.table))
    own = case.table[case.table.study == 0]
    residuals = own.y - own.groupby("x").y.transform("mean")
    close(found.observed.sel(study=0, statistic="skewness"), stats.skew(residuals))
    return seconds, case.fit


def spread(case):
    def with_scipy():
        effects = case.draws("beta_s")
        grid, step = np.linspace(*np.quantile(effects, [1e-4, 1 - 1e-4]), 400, retstep=True)
        densities = [stats.gaussian_kde(column)(grid) for column in effects.T]
        return np.ptp(effects, axis=1), np.minimum(*densities[:2]).sum() * step

    def same(found, expected):
        close(np.ravel(found[0]), expected[0])
        assert abs(found[1].pairwise[0, 1] - expected[1]) < 0.06

    model = case.model
    return against(
        lambda: (checks.effect_range(model), checks.density_overlap(model)), with_scipy, same, 1
    )


def plans(case):
    def work():
        plan = planning.required_size(case.model, 0.2)
        return planning.new_study(case.model, n=plan.n or 100), plan

    seconds, (found, plan) = best(work)
    assert not plan.reachable or abs(found.significant - 0.2) < 0.03
    return seconds, case.fit


def held_out(case):
    held = case.table[case.table.study == 0].assign(study=-1)
    both = scorers.held_out_agreement, scorers.held_out_log_density
    seconds, (_, density) = best(lambda: [scorer(case.model, held) for scorer in both])
    own = case.model.studies_.iloc[0]
    assert (
        abs(density - np.log(stats.norm.pdf(own.estimate, case.draws("beta_new"), own.se).mean()))
        < 0.2
    )
    return seconds, case.fit


def export(case):
    seconds, tree = best(case.model.to_datatree)
    close(tree["posterior"]["beta"], case.model.posterior_["beta"])
    return seconds, case.fit


def save_and_load(case):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fit.nc")

        def ours():
            case.model.save(path)
            return ReplicabilityEstimator.load(path).posterior_

        def plain():
            case.model.posterior_.to_netcdf(path)
            return xr.load_dataset(path)

        return against(ours, plain, xr.testing.assert_equal)


def picture(draw):
    """The number of things drawn, once the figure is rendered."""
    ax = Figure((7, 4), layout="constrained").subplots()
    draw(ax=ax)
    ax.figure.savefig(io.BytesIO(), format="png")
    return len(ax.lines) + len(ax.collections) + len(ax.patches) + len(ax.texts)


def pictures(*draws):
    seconds, drawn = best(lambda: list(map(picture, draws)), 2)
    assert all(drawn)
    return seconds, len(draws) * best(partial(picture, lambda ax: ax.plot([0, 1])))[0]


def fit_plots(case):
    names = "forest", "densities", "table_by_k", "prior_posterior", "eps_curves"
    return pictures(*(partial(getattr(plots, name), case.model) for name in names))


def check_plots(case):
    results = {"leave_one_out": case.model.leave_one_out()}
    results |= {"sensitivity": case.sensitivity, "simulation": case.simulation}
    return pictures(*(partial(getattr(plots, name), found) for name, found in results.items()))


def fit_report(case):
    seconds, page = best(partial(report.fit_report, case.model), 2)
    has_funnel = len(case.model.studies_) >= LEAST_FOR_TREND
    assert page.count("<svg") == 4 + has_funnel
    return seconds, case.fit


DIRECT, FIT, EMPTY = "the direct fit", "the fit", "as many figures of one line"
OPERATIONS = [
    ("`fit`, stan", DIRECT, partial(fit, engine="stan")),
    ("`fit`, native", DIRECT, partial(fit, engine="native")),
    ("`fit`, robust, a covariate", DIRECT, partial(other_model, robust=True, covariates=["age"])),
    ("`fit`, summary data", DIRECT, partial(other_model, **SUMMARY)),
    ("`fit`, correlated errors", DIRECT, partial(other_model, **SUMMARY, error_correlation=0.2)),
    ("`score(X)`", DIRECT, score),
    ("`probabilities`", "NumPy", probabilities),
    ("`verdict`", FIT, verdict),
    ("`subgroups`", FIT, subgroups),
    ("`leave_one_out`", DIRECT, leave_one_out),
    ("`prior_sensitivity`", DIRECT, sensitivity),
    ("`simulation_calibration`", DIRECT, simulation),
    ("`predictive_check`", FIT, predictive),
    ("`effect_range`, `density_overlap`", "SciPy's kernel densities", spread),
    ("`required_size`, `new_study`", FIT, plans),
    ("both scorers", FIT, held_out),
    ("`to_datatree`, with prior draws", FIT, export),
    ("`save`, `load`", "xarray, the posterior alone", save_and_load),
    ("five plots of a fit", EMPTY, fit_plots),
    ("three plots of checks", EMPTY, check_plots),
    ("`fit_report`", FIT, fit_report),
]

if __name__ == "__main__":
    np.seterr(invalid="ignore", divide="ignore")
    compare(OPERATIONS, [Case(5), Case(80)], "5 / 80 sites")
