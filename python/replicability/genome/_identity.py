"""A run's identity is all that decides its result. Only the same run resumes a work folder."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

from replicability._core import __version__
from replicability._io import saved
from replicability._models.many_effects import ManyEffects
from replicability.empirical_bayes import EmpiricalBayes
from replicability.genome._streamed import Streamed


@dataclass(frozen=True)
class Wanted:
    """A run is asked for these, besides what its estimator's settings say.

    A new field that is None by default leaves the identity of earlier runs as it was.
    """

    fdr: float | None
    analyses: list[str] | None
    by_study: str | None
    by: list[str] | None = None
    by_out: str | None = None
    save: str | None = None
    learn_from: str | None = None
    """This is the fingerprint of a fit to other data."""


def identify(estimator: ManyEffects, files: Streamed, wanted: Wanted) -> dict[str, Any]:
    settings = estimator._deciding_settings()
    # A setting that an earlier release lacked counts as None, and so must its default.
    settings["standardize"] = settings["standardize"] or None
    digests = []
    for path in files.paths():
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    identity = {name: saved.encode(value) for name, value in settings.items()}
    identity |= {**asdict(wanted), "inputs": digests, "version": __version__, **files.description()}
    return dict(json.loads(json.dumps(identity)))


def is_same_run(recorded: dict[str, Any] | None, identity: dict[str, Any]) -> bool:
    return recorded is not None and not changes(recorded, identity)


def changes(recorded: dict[str, Any], identity: dict[str, Any]) -> list[str]:
    """The result names what differs between an earlier run and this one."""
    if "analyses" not in recorded:
        # Format 1 recorded the defaults of its day, and such a run goes on under them.
        defaults = {
            "analysis": "hierarchical",
            "priors": saved.encode(EmpiricalBayes()),
            "robust": False,
        }
        unset = {"analysis": "auto", "priors": None, "robust": None}
        same = [
            name
            for name in unset
            if (recorded[name], identity[name]) == (defaults[name], unset[name])
        ]
        recorded = recorded | {name: unset[name] for name in same}
    return [name for name in identity | recorded if recorded.get(name) != identity.get(name)]
