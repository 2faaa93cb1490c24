"""A fit becomes a DataTree, with the names of groups and statistics that ArviZ expects."""

import numpy as np
import xarray as xr

from replicability._core import __version__
from replicability._models.one_fit import OneFit, RandomStream


def to_datatree(fit: OneFit, prior: xr.Dataset) -> xr.DataTree:
    """In the groups that describe the data, an observation is one study's estimate."""
    # The draws are copied, because other libraries are free to write into the tree.
    posterior = fit.posterior.copy(deep=True)
    groups = {
        "posterior": posterior,
        "prior": prior,
        "independent_posterior": fit.independent_posterior.copy(deep=True),
    }
    if fit.sample_stats is not None:
        groups["sample_stats"] = fit.sample_stats.copy(deep=True)
    used = fit.studies.to_frame()
    own = {name: ("study", used[name].to_numpy(copy=True)) for name in used.select_dtypes("float")}
    data = xr.Dataset(own, {"study": posterior["study"]})
    error = data["se"] * (posterior["sigma_s"] / data["sigma"] if "sigma_s" in posterior else 1)
    z = (posterior["beta_s"] - data["estimate"]) / error
    noise = z.copy(data=fit.generator(RandomStream.EXPORT).standard_normal(z.shape))
    derived = {
        "observed_data": data[["estimate"]],
        "constant_data": data.drop_vars("estimate"),
        "log_likelihood": xr.Dataset(
            {"estimate": -0.5 * z**2 - np.log(error * np.sqrt(2 * np.pi))}
        ),
        "posterior_predictive": xr.Dataset({"estimate": posterior["beta_s"] + noise * error}),
    }
    attrs = {"inference_library": "replicability", "inference_library_version": __version__}
    filled = {name: g.assign_attrs(attrs) for name, g in (groups | derived).items() if g.data_vars}
    return xr.DataTree.from_dict(filled)
