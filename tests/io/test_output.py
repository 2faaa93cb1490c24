"""No command, and no `save`, replaces an input or a file that this package did not write."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from replicability import ReplicabilityEstimator
from replicability._io import output
from replicability._io.marks import is_result
from replicability.datasets import simulate_eqtl

FIT = "fit one.csv --se se --eps 0.1 --engine native --mcse 0.05"
BATCH = "batch many.csv --se se --eps 0.1 --analysis independent"
META = "meta many.csv --se se --triplet triplet"
PAIRS = "pairs pairs.csv --original o --original-se so --replication r --replication-se sr"
WRITERS = [
    *(f"{FIT} --out x.{suffix}" for suffix in ("csv", "json")),
    *(f"{FIT} --{option}" for option in ("save x.nc", "report x.html")),
    *(f"{FIT} --{option}" for option in ("figure x.pdf", "figure x.svg", "funnel x.png")),
    *(f"{BATCH} {way} --out x.{kind}" for way in ("", "--stream") for kind in ("csv", "parquet")),
    *(f"{BATCH} {way} --out o.csv --by-study x.csv" for way in ("", "--stream")),
    f"{META} --out x.csv",
    f"{PAIRS} --out x.parquet",
]
QUICK = [line for line in WRITERS if not line.endswith(("html", "pdf", "svg", "png"))]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, triplets in (("one.csv", 1), ("many.csv", 6)):
        simulate_eqtl(triplets, summary=True, random_state=0).to_csv(name, index=False)
    pairs = {"o": [0.5, 0.4, 0.3], "so": 0.1, "r": [0.2, 0.4, 0.0], "sr": 0.1}
    pd.DataFrame(pairs).to_csv("pairs.csv", index=False)


@pytest.mark.parametrize(
    "line",
    [line if line in QUICK else pytest.param(line, marks=pytest.mark.slow) for line in WRITERS],
)
def test_only_own_results_are_replaced(command, line):
    path = Path(line.split()[-1])
    for text in ("my notes", '{"format_version": 1, "of": "another program"}'):
        path.write_text(text)
        assert "not a result of replicability" in command(*line.split(), "--overwrite", code=2)
        assert path.read_text() == text
    path.write_text("")
    command(*line.split())
    assert is_result(path) or (path / "_run.json").is_file()


@pytest.mark.parametrize("line", QUICK)
def test_file_that_appears_during_the_run_stays(command, line, monkeypatch):
    path, real = Path(line.split()[-1]), os.fsync

    def appear(descriptor):
        if not path.exists():
            path.write_text("my notes")
        real(descriptor)

    monkeypatch.setattr(os, "fsync", appear)
    command(*line.split(), "--overwrite", code=2)
    assert path.read_text() == "my notes"
    kept = [*filter(is_result, Path().glob("x-*")), *Path().glob("x*.partial/parts/*")]
    assert kept, "the work is lost"


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("line", [META, BATCH, f"{BATCH} --stream"])
def test_input_is_not_replaced_under_any_name(command, line, link):
    # The table by study is one of our results, and also a valid input.
    command(*BATCH.split(), "--out", "o.csv", "--by-study", "long.csv")
    before, name = Path("long.csv").read_bytes(), "other.csv" if link else "long.csv"
    if link:
        link("long.csv", name)
    words = line.replace("many.csv", "long.csv").split()
    assert "is the input" in command(*words, "--out", name, "--overwrite", code=2)
    assert Path("long.csv").read_bytes() == Path(name).read_bytes() == before


def test_command_replaces_only_its_own_kind_unasked(command):
    lines = [FIT, META, PAIRS]
    for first in [BATCH, *lines]:
        command(*first.split(), "--out", "x.csv", "--overwrite")
        for second in lines:
            command(*second.split(), "--out", "x.csv", code=0 if second == first else 2)


@pytest.mark.slow
def test_fit_does_not_replace_a_batch_report_unasked(command):
    for out in ("a.csv", "b.csv"):
        command(*BATCH.split(), "--out", out, "--report", "x.html")
    assert "--overwrite" in command(*FIT.split(), "--report", "x.html", code=2)


def test_two_results_need_two_files(command):
    Path("alias.csv").symlink_to("x.csv")
    for way in ([], ["--stream"]):
        command(*BATCH.split(), *way, "--out", "x.csv", "--by-study", "alias.csv", code=2)
    assert not Path("x.csv").exists()


def test_save_replaces_only_a_saved_fit():
    model = ReplicabilityEstimator(0.1, se="se", outcome="estimate", engine="native")
    model.fit(pd.read_csv("one.csv"))
    for eps in (0.1, 0.2):
        model.set_params(eps=eps).save("fit.nc")
    assert ReplicabilityEstimator.load("fit.nc").eps == 0.2
    model.posterior_.to_netcdf("draws.nc")
    for path in map(Path, ("one.csv", "draws.nc")):
        before = path.read_bytes()
        with pytest.raises(FileExistsError, match="not a result"):
            model.save(path)
        assert path.read_bytes() == before


def test_every_released_result_is_known_and_no_input_is():
    released = Path(__file__).parents[1] / "released"
    results = {"batch.csv", "batch.parquet", "fit.csv", "fit_robust.csv", "fit.json"}
    found = {path.name for path in released.iterdir() if is_result(path)}
    assert found == results | {path.name for path in released.glob("*.nc")}


def test_link_leads_to_the_new_result_and_a_pipe_is_refused(command):
    Path("store").mkdir()
    Path("x.csv").symlink_to("store/x.csv")
    command(*META.split(), "--out", "x.csv")
    assert Path("x.csv").is_symlink()
    assert is_result(Path("store/x.csv"))
    os.mkfifo("pipe.csv")
    command(*META.split(), "--out", "pipe.csv", "--overwrite", code=2)
    assert Path("pipe.csv").is_fifo()


def test_results_have_the_ordinary_permissions(command):
    earlier = os.umask(0o027)
    try:
        command(*BATCH.split(), "--stream", "--out", "run", "--by-study", "x.csv")
        with output.atomic(Path("y")) as draft:
            draft.touch()
            # On Windows the draft takes its access rights from this folder.
            assert stat.S_IMODE(draft.parent.stat().st_mode) == 0o750
    finally:
        os.umask(earlier)
    paths = [Path("run"), Path("x.csv"), *Path("run").iterdir()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o750, 0o640, 0o640, 0o640]
    Path("x.csv").chmod(0o600)
    command(*META.split(), "--out", "x.csv", "--overwrite")
    assert stat.S_IMODE(Path("x.csv").stat().st_mode) == 0o600


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.thorough
def test_nothing_is_open_when_it_is_renamed_or_removed(command, monkeypatch, no_collection):
    """Windows refuses both."""
    here, seen, faults = Path.cwd().resolve(), [], []

    def watch(real):
        def call(*paths, **options):
            held = [Path(os.path.realpath(link)) for link in Path("/proc/self/fd").iterdir()]
            held = [path for path in held if path.is_relative_to(here) and path.is_file()]
            held = [path for path in held if path.suffix != ".lock"]
            if "dir_fd" in options:
                faults.extend(path for path in held if path.name == paths[0])
            else:
                faults.extend(p for p in held for one in paths if p.is_relative_to(here / one))
            seen.append(real.__name__)
            return real(*paths, **options)

        return call

    for name in ("rename", "replace", "link", "unlink"):
        monkeypatch.setattr(os, name, watch(getattr(os, name)))
    simulate_eqtl(120, summary=True, random_state=0).to_csv("many.csv", index=False)
    for line in [*QUICK, *[f"{BATCH} --stream --fdr 0.05 --out run"] * 2]:
        command(*line.split(), "--overwrite")
        shutil.rmtree("x.parquet", ignore_errors=True)
    assert faults == []
    assert set(seen) == {"rename", "replace", "link", "unlink"}


def test_closed_pipe_does_not_lose_the_result():
    reading, writing = os.pipe()
    os.close(reading)
    words = [sys.executable, "-u", "-m", "replicability", *FIT.split(), "--out", "x.csv"]
    ended = subprocess.run(words, stdout=writing, stderr=writing, check=False)
    os.close(writing)
    assert ended.returncode == 0
    assert is_result(Path("x.csv"), "fit")
