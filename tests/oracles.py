"""Slow, obvious twins and comparisons that several test modules share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from replicability import Priors

REFERENCE = Path(__file__).with_name("reference")
REFERENCE_CASES = (
    *("typical", "tiny", "precise", "outlier", "conflict"),
    *("summary_discordant", "summary_eight_schools", "summary_strong_qtl"),
)


def events(beta_s, beta, beta_new, eps):
    """name -> (event, condition), with draws on the first axis, straight from the definitions."""

    def classes(effect):
        bound = effect.dtype.type(eps)
        pos, neg = effect > bound, effect < -bound
        return {"pos": pos, "neg": neg, "null": ~pos & ~neg, "non_null": pos | neg}

    study, generative, new = classes(beta_s), classes(beta), classes(beta_new)
    ks = np.arange(2, beta_s.shape[1] + 1)
    found = {c: study[c].sum(axis=1)[:, None] >= ks for c in ("pos", "neg", "null")}
    for c in ("pos", "neg", "null"):
        found[f"val_{c}"] = found[c] & generative[c][:, None]
    for prefix in ("", "val_"):
        found[f"{prefix}non_null"] = found[f"{prefix}pos"] | found[f"{prefix}neg"]
        found[f"{prefix}overall"] = found[f"{prefix}non_null"] | found[f"{prefix}null"]
    found["specific"] = study["non_null"].sum(axis=1) == 1
    found["opposite"] = study["pos"].any(axis=1) & study["neg"].any(axis=1)
    for prefix, effect in (("study", study), ("beta", generative), ("new", new)):
        found |= {f"{prefix}_{c}": member for c, member in effect.items()}
    result = {name: (event, np.ones_like(event)) for name, event in found.items()}
    result["val_given_overall"] = found["val_overall"], found["overall"]
    for c in ("pos", "neg", "null"):
        result[f"c_{c}"] = found[c], generative[c][:, None]
    result["cond"] = (
        study["pos"][:, :, None] & found["pos"][:, None]
        | study["neg"][:, :, None] & found["neg"][:, None],
        study["non_null"][:, :, None],
    )
    return result


def share_and_mcse(event, condition):
    """By batch means, floored at the binomial error."""
    total = len(event)
    blocks = min(int(np.sqrt(total)), 32)
    edges = np.arange(blocks) * total // blocks
    x = np.add.reduceat(event & condition, edges, dtype=np.int64)
    d = np.add.reduceat(np.broadcast_to(condition, event.shape), edges, dtype=np.int64)
    hits, met = x.sum(axis=0), d.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        share = hits / met
        scatter = ((x - share * d) ** 2).sum(axis=0) * (blocks / (blocks - 1) if blocks > 1 else 0)
        smoothed = (hits + 1) / (met + 2)
        return share, np.sqrt(np.maximum(scatter / met**2, smoothed * (1 - smoothed) / met))


def names(result):
    return [name for name in result.data_vars if f"{name}_mcse" in result]


def z_scores(a, b, least_draws=100):
    """Every difference between two results over its combined MCSE, where both are defined."""
    found = {}
    for name in names(a):
        z = (a[name] - b[name]) / np.hypot(a[f"{name}_mcse"], b[f"{name}_mcse"])
        if f"{name}_draws" in a:
            z = z.where(np.minimum(a[f"{name}_draws"], b[f"{name}_draws"]) >= least_draws)
        found[name] = z.to_numpy()[z.notnull().to_numpy()]
    return found


def assert_agree(a, b, limit=4):
    worst = {name: abs(z).max(initial=0) for name, z in z_scores(a, b).items()}
    assert len(worst) > 5
    assert max(worst.values()) <= limit, {name: z for name, z in worst.items() if z > limit}


def reference_case(name):
    """The table, the estimator's settings and the exact probabilities."""
    exact = json.loads((REFERENCE / f"{name}.json").read_text())
    table = pd.read_csv(next(REFERENCE.glob(f"{name}.csv*")))
    columns = {"se": "se", "outcome": "estimate"} if "se" in table else {"outcome": "y"}
    settings = {"eps": exact.pop("eps"), "priors": Priors(**exact.pop("priors")), **columns}
    return table, settings, {name: np.array(value, dtype=float) for name, value in exact.items()}


def assert_matches_reference(result, exact):
    for name, value in exact.items():
        known = ~np.isnan(value)
        error = abs(result[name].to_numpy() - value)[known]
        allowed = (4 * result[f"{name}_mcse"].to_numpy() + 0.005)[known]
        assert (error <= allowed).all(), (name, error, allowed)


def tutorial_case(shared):
    """The RepliBayes tutorial's data, settings and printed tables."""
    folder = shared / "reference"
    given = pd.read_csv(folder / "replibayes_priors.csv", index_col=0)["value"]
    theirs = {name: name for name in ("beta", "alpha", "tau_beta", "tau_alpha")} | {"sigma": "sig"}
    priors = {f"{ours}_loc": given[f"mu_{name}"] for ours, name in theirs.items()}
    priors |= {f"{ours}_scale": given[f"scale_{name}"] for ours, name in theirs.items()}
    tables = pd.read_csv(folder / "replibayes_tutorial.csv", index_col=[0, 1])["estimate"]
    settings = {"eps": tables["setting", "eps"], "priors": Priors(**priors), "outcome": "y"}
    return pd.read_csv(folder / "replibayes_synthetic.csv"), settings, tables


def tutorial_entry(result, metric):
    """Our value for one of RepliBayes's names, at k = 2."""
    name = metric.removeprefix("P_")
    result = result.sel(k=2)
    if name.startswith("cond_O"):
        return float(result["cond"].sel(study=int(name[6])))
    if name.endswith("_p"):
        return float(result[f"new_{name[:-2]}"])
    return float(result["beta_non_null" if name == "beta" else name[:-2].replace("gen_", "val_")])
