"""A fit as a DataTree, with the names of groups and statistics that ArviZ expects."""

import numpy as np
import pandas as pd
import xarray as xr

from replicability._core import __version__


def to_datatree(groups: dict[str, xr.Dataset], studies: pd.DataFrame, seed: int) -> xr.DataTree:
    """Adds the groups that describe the data: an observation is one study's estimate."""
    posterior, used = groups["posterior"], studies[studies["used"]]
    own = {name: ("study", used[name].to_numpy()) for name in used.select_dtypes("float")}
    data = xr.Dataset(own, {"study": posterior["study"]})
    error = data["se"] * (posterior["sigma_s"] / data["sigma"] if "sigma_s" in posterior else 1)
    z = (posterior["beta_s"] - data["estimate"]) / error
    noise = z.copy(data=np.random.default_rng([seed, 3]).standard_normal(z.shape))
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
