"""A file's header, and the columns that the user names, decide which column plays each role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from replicability._utils.errors import InputError
from replicability._utils.messages import listing, suggestion
from replicability.genome._formats import (
    FIRST_COLUMN,
    FORMATS,
    ROLES,
    STUDY,
    UNUSABLE,
    Format,
    Quirk,
)

EFFECTS = {"estimate", "ratio"}
ERRORS = {"se", "z", "chisq", "lower", "upper", "log_p", "p"}
RIVALS = (EFFECTS, ERRORS, {"frequency", "maf", "minor_count"})
"""If the user names one role of such a set, the format's columns for the others are not read."""
ALLELES = {"effect_allele", "other_allele", "ref", "alt"}
ALLELE_COLUMN = re.compile(
    r"a[012]|n?ea|oa|ref|alt|allele[ _.]?[012ab]?|(?!freq|af|n_)[a-z_]+allele", re.IGNORECASE
)
SIZE = re.compile(r"[0-9]+(\.[0-9]*)?(e\+?[0-9]+)?")
HOW_TO_NAME = "--columns [STUDY:]ROLE=NAME, or column_names= in Python"


@dataclass(frozen=True)
class Layout:
    name: str
    columns: dict[str, str]
    """Each role that the file has is here, with its column."""
    n: float | None
    """The user may give one sample size for the whole file."""
    build: str | None = None
    quirks: Quirk = Quirk.NONE

    @property
    def is_z_alone(self) -> bool:
        return not EFFECTS & set(self.columns)

    @property
    def has_n(self) -> bool:
        return self.n is not None or "n" in self.columns


def check_roles(named: Mapping[str, object]) -> None:
    for role in named:
        if role not in ROLES:
            raise InputError(
                f"A column cannot have the role {role!r}.{suggestion(role, ROLES)} The roles are "
                f"{', '.join(ROLES)}."
            )


def absent_columns(named: Mapping[str, str], header: Sequence[str], study: str) -> list[str]:
    """An empty name says that the role has no column, and `n` may be a number."""
    wanted = [name for role, name in named.items() if name and not _is_size(role, name)]
    return [name for name in wanted if _find(name, header, study) is None]


def recognise(header: Sequence[str], study: str) -> Format | None:
    return next((kind for kind in FORMATS if _has(kind.signature, header, study)), None)


def _has(signature: str, header: Sequence[str], study: str) -> bool:
    return all(_find(name, header, study) is not None for name in signature.split())


def choose(header: Sequence[str], path: Path, study: str, named: Mapping[str, str]) -> Layout:
    """The columns that are `named` take the place of those of the file's format, if it has one."""
    if absent := absent_columns(named, header, study):
        name = absent[0].replace(STUDY, study)
        raise InputError(
            f"{path} has no column {name!r}.{suggestion(name, header)} Its columns are "
            f"{listing(header, 30)}."
        )
    for signature, cause in UNUSABLE.items():
        if not named and _has(signature, header, study):
            raise InputError(f"{path} is {cause}")
    kind = recognise(header, study)
    if kind is None and not named:
        raise InputError(_unknown(header, path))
    size = float(named["n"]) if _is_size("n", named.get("n", "")) else None
    given = {role: _find(name, header, study) if name else None for role, name in named.items()}
    displaced = {role for rivals in RIVALS if any(map(named.get, rivals)) for role in rivals}
    own = {
        role: _first_present(names.split(), header, study)
        for role, names in (kind.columns if kind else {}).items()
        if role not in displaced
    }
    kept = {role: name for role, name in own.items() if name not in given.values()}
    columns = {role: name for role, name in (kept | given).items() if name is not None}
    _check_enough(set(columns), f"{path} ({kind.name})" if kind else str(path), header)
    if kind is None and not ALLELES & set(named) and {"id", "rsid", "position"} & set(columns):
        columns |= _unnamed_alleles(header, path)
    if kind is None:
        return Layout("a tool's", columns, size)
    return Layout(kind.name, columns, size, kind.build, kind.quirks)


def _unnamed_alleles(header: Sequence[str], path: Path) -> dict[str, str]:
    """Without its alleles a file cannot be aligned, and only REF and ALT explain themselves."""
    found = {name.casefold(): name for name in header if ALLELE_COLUMN.fullmatch(name)}
    if not found or set(found) == {"ref", "alt"}:
        return found
    raise InputError(
        f"{path} has alleles in {listing(found.values())}, and without them its effects cannot be "
        f"aligned with other studies'. Name the effect_allele and the other_allele with "
        f"{HOW_TO_NAME}. If all studies count the same allele, `effect_allele=` with no name says "
        "so."
    )


def _find(name: str, header: Sequence[str], study: str) -> str | None:
    """An exact match comes first, for files that have both `p` and `P`."""
    wanted = name.replace(STUDY, study)
    if wanted in header:
        return wanted
    return next((own for own in header if _folded(own) == _folded(wanted)), None)


@lru_cache(maxsize=4096)
def _folded(name: str) -> str:
    """A table that went through R has X.CHROM for #CHROM, and t.stat for t-stat."""
    return re.sub(r"\W", ".", name.strip().casefold().removeprefix("#").removeprefix("x."))


def _first_present(names: Sequence[str], header: Sequence[str], study: str) -> str | None:
    for name in names:
        if name == FIRST_COLUMN:
            is_statistic = header[0].casefold() in ("basemean", "log2foldchange", "logfc")
            return None if is_statistic else header[0]
        if (found := _find(name, header, study)) is not None:
            return found
    return None


def _is_size(role: str, name: str) -> bool:
    return role == "n" and SIZE.fullmatch(name) is not None


def _unknown(header: Sequence[str], path: Path) -> str:
    populations = [
        name[5:] for name in header if name[:5] == "beta_" and f"se_{name[5:]}" in header
    ]
    if populations:
        return (
            f"{path} holds the results of {listing(populations)}. Give it once for each that you "
            f"want, under that name, as in {populations[-1]}={path.name}; or name the columns with "
            f"{HOW_TO_NAME}."
        )
    return (
        f"{path} is none of {listing(dict.fromkeys(f.name for f in FORMATS), len(FORMATS))}: its "
        f"columns are {listing(header, 30)}. Name them with {HOW_TO_NAME}, as in --columns id=SNP "
        "effect_allele=A1 other_allele=A2 estimate=B se=SE."
    )


def _check_enough(roles: set[str], file: str, header: Sequence[str]) -> None:
    has_error = bool(roles & (ERRORS - {"lower", "upper"})) or {"lower", "upper"} <= roles
    if not (roles & {"id", "rsid", "phenotype"} or {"chromosome", "position"} <= roles):
        lacking = "a name for its rows (id, phenotype, or chromosome and position)"
    elif not roles & {*EFFECTS, "z"}:
        lacking = "an effect size (estimate, ratio or z)"
    elif not has_error:
        lacking = "the effect's error (se, z, chisq, lower and upper, log_p or p)"
    elif "other_allele" in roles and not roles & {"effect_allele", "alt"}:
        lacking = "the allele that has the effect (effect_allele)"
    else:
        return
    raise InputError(
        f"{file} lacks {lacking}. If one of {listing(header, 30)} holds it, name that with "
        f"{HOW_TO_NAME}. Otherwise rerun the tool so that it writes one."
    )
