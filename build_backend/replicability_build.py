"""The PEP 517 backend: maturin's, with the Stan program compiled first."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import licences
import maturin
from maturin import (
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)
from stan_program import install_program

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

PACKAGE = Path("python/replicability")
STAN = PACKAGE / "_engines" / "stan"


def _add_built_files() -> None:
    install_program(STAN / "hierarchical.stan", STAN / "bin")
    (PACKAGE / "_core.LICENSES.txt").write_text(licences.of_rust(), encoding="utf-8")


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    _add_built_files()
    return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_editable(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    _add_built_files()
    return str(maturin.build_editable(wheel_directory, config_settings, metadata_directory))
