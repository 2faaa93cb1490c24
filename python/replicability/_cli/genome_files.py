"""The options of `replicability batch` become the files of a genome."""

from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import Any

from replicability._utils.errors import InputError
from replicability.genome import GenotypeFiles, StudyFiles


def study_files(named: list[str], options: Namespace) -> StudyFiles:
    """Each of the `named` is STUDY=FILE, and may hold wildcards."""
    files: dict[str, list[Path]] = defaultdict(list)
    for label, _, pattern in (word.partition("=") for word in named):
        path = Path(pattern).expanduser()
        files[label] += (
            [path] if path.exists() else sorted(path.parent.glob(path.name or "?")) or [path]
        )
    return StudyFiles(
        files,
        column_names=_columns(options.columns or []),
        min_maf=options.min_maf,
        phenotype=options.phenotype,
        strip_versions=options.strip_versions,
        z_scores=options.z_scores,
        sheet=options.sheet,
        decimal=options.decimal,
        encoding=options.encoding,
    )


def _columns(words: list[str]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for word in words:
        key, equals, name = word.partition("=")
        study, _, role = key.rpartition(":")
        if not equals:
            raise InputError(f"--columns takes ROLE=NAME or STUDY:ROLE=NAME, not {word!r}.")
        own = columns.setdefault(study, {}) if study else columns
        if not isinstance(own, dict) or role in own:
            raise InputError(f"--columns names {key!r} twice.")
        own[role] = name
    return columns


def genotype_files(options: Namespace) -> GenotypeFiles:
    if not (options.phenotypes and options.samples):
        raise InputError("--genotypes needs --phenotypes and --samples.")
    return GenotypeFiles(
        options.genotypes,
        options.phenotypes,
        options.samples,
        covariates=options.covariate_file,
        window=options.window,
        pairs=options.pairs,
        min_maf=options.min_maf,
        decimal=options.decimal,
        encoding=options.encoding,
    )
