"""A run removes only its own files, and redoes only the work that is missing."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from replicability.genome import _buckets as buckets
from replicability.genome import _parts as parts
from replicability.genome import _runs as runs
from scenarios import simulate

RELEASED = Path(__file__).parents[1] / "released"
RELEASED_RUN = "batch AFR=AFR.tsv EUR=EUR.tsv EAS=EAS.tsv --eps 0.1 --fdr 0.05 --out run"
RUN = "batch long.csv --stream --se se --eps 0.1 --analysis independent --out run"
OTHER = RUN.replace("0.1", "0.3")
TABLE = simulate(0, 3, 60, shared=0.3)[0]
PARTS = 4


@pytest.fixture(autouse=True)
def small_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runs, "BUCKET_ROWS", 50)
    monkeypatch.setattr(runs, "TRAINING_ROWS", 1)
    monkeypatch.setattr(buckets, "SPILL_BYTES", 1)
    TABLE.to_csv("long.csv", index=False)


@pytest.fixture
def scored(monkeypatch):
    """It lists the parts that were scored."""
    indices, real = [], parts.score_part

    def score_part(*arguments):
        real(*arguments)
        indices.append(arguments[-1])

    monkeypatch.setattr(parts, "score_part", score_part)
    return indices


def before_publishing(monkeypatch, action):
    real = runs.publish

    def publish(*arguments):
        monkeypatch.setattr(runs, "publish", real)
        action()
        return real(*arguments)

    monkeypatch.setattr(runs, "publish", publish)


def interrupt():
    raise KeyboardInterrupt


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def unpack(archive):
    with tarfile.open(RELEASED / archive) as file:
        for member in filter(tarfile.TarInfo.isfile, file):
            Path(member.name).parent.mkdir(parents=True, exist_ok=True)
            Path(member.name).write_bytes(file.extractfile(member).read())
    for path in RELEASED.glob("*.tsv"):
        shutil.copy(path, ".")


@pytest.mark.parametrize(
    ("name", "redone"),
    [
        ("parts/part-00002.parquet", [2]),
        ("receipts/00001.json", [1]),
        ("buckets/000000.arrow", []),
        ("estimator.nc", []),
    ],
)
def test_resume_redoes_only_what_is_damaged(command, monkeypatch, scored, name, redone):
    command(*RUN.split(), "--out", "unbroken")
    before_publishing(monkeypatch, interrupt)
    command(*RUN.split(), code=130)
    content = bytearray(Path("run.partial", name).read_bytes())
    content[len(content) // 2] ^= 1
    Path("run.partial", name).write_bytes(content)
    scored.clear()
    command(*RUN.split())
    assert scored == redone
    pd.testing.assert_frame_equal(pd.read_parquet("run"), pd.read_parquet("unbroken"))
    assert sorted(map(str, Path().iterdir())) == ["long.csv", "run", "unbroken"]


def test_corrected_row_costs_only_its_own_part(command, scored):
    command(*RUN.split(), "--out", "unbroken")
    last = int(pd.read_parquet(f"unbroken/part-{PARTS - 1:05}.parquet").triplet[0])
    twice = pd.concat([TABLE, TABLE[TABLE.triplet == last].head(1).assign(estimate=0.5)])
    twice.to_csv("long.csv", index=False)
    scored.clear()
    command(*RUN.split(), code=2)
    assert scored == list(range(PARTS - 1))

    TABLE.to_csv("long.csv", index=False)
    scored.clear()
    command(*RUN.split())
    assert scored == [PARTS - 1]
    pd.testing.assert_frame_equal(pd.read_parquet("run"), pd.read_parquet("unbroken"))


@pytest.mark.parametrize("part", [0, 2], ids=["that trains the fit", "that does not"])
def test_part_is_not_kept_when_a_number_changes(command, monkeypatch, part):
    words = [*RUN.split(), "--analysis", "hierarchical", "--mcse", "0.05", "--overwrite"]
    before_publishing(monkeypatch, interrupt)
    command(*words, code=130)
    own = int(pd.read_parquet(f"run.partial/parts/part-{part:05}.parquet").triplet[0])
    changed = TABLE.assign(estimate=TABLE.estimate + (TABLE.triplet == own))
    changed.to_csv("long.csv", index=False)
    command(*words)
    command(*words, "--out", "unbroken")
    pd.testing.assert_frame_equal(pd.read_parquet("run"), pd.read_parquet("unbroken"))


def test_unrelated_work_folder_is_refused(command):
    Path("run.partial/.git").mkdir(parents=True)
    Path("run.partial/.git/HEAD").write_text("main")
    before = snapshot(".")
    assert "not an unfinished run" in command(*RUN.split(), "--overwrite", code=2)
    assert snapshot(".") == before


def test_folder_that_appears_stays_and_the_work_is_kept(command, monkeypatch, scored):
    before_publishing(monkeypatch, lambda: shutil.copytree(RELEASED, "run"))
    assert "holds no result" in command(*RUN.split(), "--overwrite", code=2)
    assert len(snapshot("run")) == len(snapshot(RELEASED))
    Path("run").rename("moved")
    command(*RUN.split())
    assert scored == list(range(PARTS))


def test_input_inside_a_result_stays(command):
    command(*RUN.split())
    Path("long.csv").rename("run/long.csv")
    Path("run/_notes.txt").write_text("mine")
    command(*OTHER.replace("long.csv", "run/long.csv").split(), "--overwrite")
    assert len(pd.read_csv("run/long.csv")) == len(TABLE)
    assert Path("run/_notes.txt").read_text() == "mine"
    assert set(pd.read_parquet("run/part-00000.parquet").eps) == {0.3}

    before, words = snapshot("run"), RUN.replace("long.csv", "run/part-00000.parquet").split()
    assert "is the input" in command(*words, "--overwrite", code=2)
    assert snapshot("run") == before


def test_half_replaced_result_cannot_be_read_and_is_completed(command, monkeypatch):
    command(*RUN.split())
    real = shutil.move

    def move(source, target):
        if target.name == "part-00002.parquet":
            interrupt()
        real(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "move", move)
        command(*OTHER.split(), "--overwrite", code=130)
    with pytest.raises(ValueError, match="incomplete"):
        pd.read_parquet("run")
    command(*OTHER.split())
    assert list(pd.read_parquet("run").eps) == [0.3] * 60


def test_finished_run_that_lost_a_part_is_not_called_finished(command):
    command(*RUN.split())
    Path("run/part-00001.parquet").unlink()
    assert "missing or damaged" in command(*RUN.split(), code=2)
    command(*RUN.split(), "--overwrite")
    assert len(pd.read_parquet("run")) == 60


def test_newer_work_folder_is_refused(command):
    Path("run.partial").mkdir()
    manifest = {"format_version": 99, "identity": {}, "files": []}
    Path("run.partial/run.json").write_text(json.dumps(manifest))
    assert "newer release" in command(*RUN.split(), "--overwrite", code=2)


@pytest.mark.parametrize("archive", ["run_finished.tar.xz", "run_unfinished.tar.xz"])
@pytest.mark.filterwarnings("ignore:.*holds files that are not ours")
def test_format_1_is_replaced_around_foreign_files(command, monkeypatch, archive):
    monkeypatch.setattr(runs, "BUCKET_ROWS", 10_000)
    unpack(archive)
    folders = [path for path in Path().glob("run*/**") if path.is_dir()]
    foreign = [folder / name for folder in folders for name in ("a.txt", "part-00007.parquet")]
    for path in foreign:
        TABLE.to_parquet(path)
    before = {path: path.read_bytes() for path in foreign}
    command(*RELEASED_RUN.replace("0.1", "0.3").split(), "--overwrite")
    assert {path: path.read_bytes() for path in foreign} == before
    left = {str(path) for path in set(Path().glob("run*/**/*.*")) - set(foreign)}
    assert left - {"run.partial/run.json"} == {"run/_run.json", "run/part-00000.parquet"}
    assert list(pd.read_parquet("run/part-00000.parquet").eps) == [0.3] * 120


@pytest.mark.parametrize(
    "name", ["buckets/000000.arrow", "parts/part-00000.parquet", "estimator.nc", "staged.json"]
)
def test_damaged_run_of_format_1_resumes_whole(command, monkeypatch, name):
    monkeypatch.setattr(runs, "BUCKET_ROWS", 10_000)
    monkeypatch.setattr(runs, "TRAINING_ROWS", 10_000)
    unpack("run_unfinished.tar.xz")
    os.truncate(Path("run.partial", name), 100)
    command(*RELEASED_RUN.split())
    found = pd.read_parquet("run")
    assert len(found) == len(found.drop_duplicates(["phenotype", "variant"])) == 120
    assert not Path("run.partial").exists()
