"""A guard stops data that are most likely a mistake, unless the user allows them by name."""

from collections.abc import Collection, Iterable

from replicability._utils.errors import InputError
from replicability._utils.messages import listing

GUARDS = (
    "same-numbers",
    "opposed-effects",
    "ratios",
    "asymmetric-intervals",
    "error-column",
    "sparse-study",
    "mirrored-frequencies",
    "builds",
    "dosages",
    "clashing-duplicates",
    "selected",
    "missing-codes",
    "repeated-ids",
    "scales",
)


def allowed(setting: object) -> frozenset[str]:
    """The setting is None, the name of a guard, or several."""
    if setting is None:
        return frozenset()
    is_several = isinstance(setting, Iterable) and not isinstance(setting, str)
    names: list[str] = list(setting) if is_several else [setting]  # type: ignore[call-overload, list-item]
    for name in names:
        if not isinstance(name, str) or name not in GUARDS:
            raise InputError(f"allow takes any of {listing(GUARDS)}, not {name!r}.")
    return frozenset(names)


def refuse(guard: str, allow: Collection[str], message: str) -> None:
    """Unless the guard is allowed, the message is raised with the way to allow it."""
    assert guard in GUARDS
    if guard not in allow:
        raise InputError(
            f"{message} If it is intended, add --allow {guard} (in Python, allow=[{guard!r}])."
        )
