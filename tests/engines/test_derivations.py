"""The code and the page of derivations cite one another correctly."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "derivations.md").read_text("utf-8")
SOURCES = [*ROOT.glob("rust/**/*.rs"), *ROOT.glob("python/replicability/_engines/**/*.py")]
SOURCES += ROOT.glob("python/**/*.stan")
CODE = "\n".join(path.read_text("utf-8") for path in SOURCES)


def test_every_equation_is_cited_and_every_citation_exists():
    numbered = [int(number) for number in re.findall(r"  \((\d+)\)$", PAGE, re.MULTILINE)]
    cited = set()
    for first, word, last in re.findall(r"[Ee]quations? (\d+)(?: (and|to) (\d+))?", CODE):
        ends = int(first), int(last or first)
        cited.update(range(ends[0], ends[1] + 1) if word == "to" else ends)
    assert numbered == list(range(1, len(numbered) + 1))
    assert cited == set(numbered)


def test_every_name_on_the_page_is_in_the_code():
    files = {path.name for path in SOURCES}
    for name in set(re.findall(r"(?<!`)`([\w:./]+)`", PAGE)) - {"rust/sampler/"}:
        last = re.split("::|/", name)[-1]
        assert last in files or re.search(rf"\b{last}\b", CODE), name
