"""Every example in the manual and in the docstrings runs, and prints what it says."""

import doctest
import importlib
import io
import pkgutil
import re
from pathlib import Path

import pytest
import replicability
import transcripts
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [
    path
    for path in (ROOT / "README.md", *MANUAL)
    if re.search("^(>>>|```console)", path.read_text("utf-8"), re.MULTILINE)
]
FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS


def save_empty_figure(_, file, **__):
    file.write("<svg/>") if isinstance(file, io.StringIO) else Path(file).write_text("<svg/>")


@pytest.mark.parametrize("is_rendered", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
@pytest.mark.one_case_in(3)
def test_page(page, is_rendered, command, tmp_path, monkeypatch):
    if not is_rendered:
        # Figures are still drawn, but rendering them would take a third of the time.
        monkeypatch.setattr(pyplot.Figure, "savefig", save_empty_figure)
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    text = page.read_text("utf-8")
    for (program, *words), shown in transcripts.steps(text):
        if program == "head":
            lines = Path(words[1]).read_text("utf-8").splitlines()
            printed = "\n".join(lines[: -int(words[0])])
        else:
            assert program == "replicability"
            printed = command(*words)
        assert transcripts.says(printed, shown), f"{words} now prints: {printed}"

    reports = [transcripts.text_of(path.read_text("utf-8")) for path in tmp_path.glob("*.html")]
    for quoted in transcripts.quotations(text):
        assert any(transcripts.says(report, f"... {quoted} ...") for report in reports), quoted
    assert doctest.testfile(str(page), False, optionflags=FLAGS, encoding="utf-8").failed == 0


@pytest.mark.parametrize(
    ("printed", "is_same"),
    [
        ("Replicates:\n 99% for 7 of SIM1, at 0.53. More.", True),
        ("Fails: over 99% for 7 of SIM1, at 0.51. More.", False),
        ("Replicates: 90% for 7 of SIM1, at 0.51. More.", False),
        ("Replicates: over 99% for 8 of SIM1, at 0.51. More.", False),
        ("Replicates: over 99% for 7 of SIM2, at 0.51. More.", False),
        ("Replicates: over 99% for 7 of SIM1, at -0.51. More.", False),
        ("New. Replicates: over 99% for 7 of SIM1, at 0.51.", False),
    ],
)
def test_only_monte_carlo_differences_are_allowed(printed, is_same):
    assert transcripts.says(printed, "Replicates: over 99% for 7 of SIM1, at 0.51. ...") == is_same


def test_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    built = {"index.md", "api.md", "command.md"}
    pages = [page.relative_to(ROOT).as_posix() for page in MANUAL if page.name not in built]
    assert [page for page in pages if f"({page})" not in readme] == []


def test_docstrings():
    names = [m.name for m in pkgutil.walk_packages(replicability.__path__, "replicability.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    results = [doctest.testmod(module, optionflags=FLAGS) for module in modules]
    assert sum(result.attempted for result in results) > 15
    assert sum(result.failed for result in results) == 0
