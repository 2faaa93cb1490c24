"""Every example in the manual and in the docstrings runs, and prints what it says."""

import doctest
import importlib
import pkgutil
from pathlib import Path

import pytest
import replicability
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
PAGES = [
    path
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if ">>>" in path.read_text("utf-8")
]
FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    assert doctest.testfile(str(page), False, optionflags=FLAGS, encoding="utf-8").failed == 0


def test_docstrings():
    names = [m.name for m in pkgutil.walk_packages(replicability.__path__, "replicability.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    results = [doctest.testmod(module, optionflags=FLAGS) for module in modules]
    assert sum(result.attempted for result in results) > 15
    assert sum(result.failed for result in results) == 0
