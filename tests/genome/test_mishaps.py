"""Whatever befalls a run, it ends in the unbroken run's result or a refusal, and harms nothing."""

import json
import random
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from mishaps import running
from replicability._cli import main
from replicability.genome import _buckets as buckets
from replicability.genome import _runs as runs
from scenarios import simulate

pytestmark = pytest.mark.filterwarnings("ignore:.*holds files that are not ours")
FOREIGN = ("notes.txt", ".git/HEAD", "part-00099.parquet", "000099.arrow", "00099.json", ".hidden")


def words(inputs, out, eps=0.1):
    return [
        *("batch", *(f"{path.stem}={path}" for path in inputs), "--analysis", "independent"),
        *("--eps", str(eps), "--out", str(out), "--by-study", str(out.with_name("long.parquet"))),
        *("--error-correlation", "0"),
    ]


def contents(out):
    """A folder's parts are those in its summary, since a foreign file may look like one."""
    if out.suffix:
        rows, counts = pd.read_csv(out), None
    else:
        summary = json.loads((out / "_run.json").read_text())
        parts = [out / name for name in summary["files"] if name != "_run.json"]
        assert set(out.glob("part-0000*")) == set(parts)
        assert not (out / "incomplete.parquet").exists()
        rows, counts = pd.concat(map(pd.read_parquet, parts)), summary["counts"]
    return rows.to_csv(), pd.read_parquet(out.with_name("long.parquet")).to_csv(), counts


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """There are inputs, the unbroken runs' results, and an earlier result at another eps."""
    folder, (table, _) = tmp_path_factory.mktemp("world"), simulate(0, 3, 40, shared=0.3)
    table = table.rename(columns={"estimate": "slope", "se": "slope_se"})
    table = table.assign(phenotype_id="G", variant_id=table.triplet.map("chr1_{}_A_G".format))
    inputs = [folder / f"study{study}.parquet" for study in range(3)]
    for path, (_, rows) in zip(inputs, table.groupby("study"), strict=True):
        rows.to_parquet(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runs, "BUCKET_ROWS", 50)
        patch.setattr(buckets, "SPILL_BYTES", 1)
        unbroken, changes = {}, 0
        for name, eps in (("out", 0.1), ("out.csv", 0.1), ("out", 0.3)):
            (out := folder / f"{name} {eps}" / name).parent.mkdir()
            with running(words(inputs, out, eps)) as run:
                code, errors, steps = run.finish()
            assert code == 0, errors
            unbroken[name, eps], changes = out, max(changes, steps)
        assert len(list(unbroken["out", 0.1].glob("part-*"))) == 3
        assert len(pd.read_parquet(unbroken["out", 0.1])) == 40
        yield inputs, unbroken, changes


class Trial:
    def __init__(self, seed, folder, world, capsys):
        self.inputs, unbroken, self.changes = world
        self.chance, self.capsys = random.Random(seed), capsys
        name = self.chance.choice(["out", "out", "out", "out.csv"])
        self.out, self.work = folder / name, folder / f"{name}.partial"
        self.right, self.words = contents(unbroken[name, 0.1]), words(self.inputs, self.out)
        self.foreign, self.excuses, self.events = {}, set(), Counter()
        if name == "out" and self.chance.random() < 0.35:
            shutil.copytree(unbroken["out", 0.3].parent, folder)
            self.words.append("--overwrite")
        folder.mkdir(exist_ok=True)

    def own_files(self):
        files = (path for path in self.work.rglob("*") if path.is_file())
        # A draft's name is random, so the order leaves it out.
        return sorted(set(files) - set(self.foreign), key=lambda path: (path.name, path))

    def damage(self, is_live):
        # A draft that is open for writing is out of any program's reach to protect.
        files = [p for p in self.own_files() if not (is_live and p.parent.name.startswith("."))]
        if not files:
            return
        path, action = self.chance.choice(files), self.chance.choice(["removed", "truncated"])
        if action == "removed":
            path.unlink()
        else:
            with path.open("r+b") as file:
                file.truncate(self.chance.randrange(max(path.stat().st_size, 1)))
        self.events[action] += 1
        if path.name == "run.json":
            self.excuses.add("lost its run.json")
        if is_live and path.parent.name.startswith("result"):
            # A kill may come between the file's move and its check.
            self.excuses |= {"missing or damaged", "lost its _run.json"}

    def add_foreign(self, is_live):
        places = [self.work, *(p for p in sorted(self.work.glob("[!.]*")) if p.is_dir()), self.out]
        if is_live:
            # The folder that is about to become the result would take the file along.
            places = [place for place in places if not place.name.startswith("result")]
        place = self.chance.choice(places)
        path = place / self.chance.choice(FOREIGN)
        if place == self.out and self.out.suffix:
            path = self.out
            self.excuses.add("is not a result of replicability")
        elif place == self.out and not (self.out / "_run.json").exists():
            self.excuses.add("holds no result")
        elif place == self.work and not (self.work / "run.json").exists():
            self.excuses.add("is not an unfinished run")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            self.foreign[path] = self.chance.randbytes(30)
            path.write_bytes(self.foreign[path])
            self.events["foreign"] += 1

    def meddle(self, is_live):
        for _ in range(self.chance.randrange(3)):
            self.chance.choice([self.damage, self.damage, self.add_foreign])(is_live)

    def start_second_run(self):
        eps, extra = self.chance.choice([0.1, 0.3]), self.chance.choice([[], ["--overwrite"]])
        assert main([*words(self.inputs, self.out, eps), *extra]) == 2
        assert "Another run is writing" in self.capsys.readouterr().err
        self.events["second runs"] += 1

    def check(self, code, errors):
        assert code in (0, 2), errors
        if code == 0:
            assert contents(self.out) == self.right
        assert {path: path.read_bytes() for path in self.foreign} == self.foreign

    def play(self):
        for _ in range(self.chance.randint(1, 3)):
            with running(self.words, self.chance.randrange(self.changes)) as run:
                if run.ending is None and self.chance.random() < 0.5:
                    self.start_second_run()
                    self.meddle(is_live=True)
                    if self.chance.random() < 0.6:
                        run.finish()
            if run.ending is None:
                self.events["kills"] += 1
            else:
                self.check(*run.ending[:2])
                if run.ending[0] == 0:
                    break
            self.meddle(is_live=False)
        self.conclude()
        return self.events

    def conclude(self):
        """Left in peace, the command succeeds, unless a mishap of this trial explains why not."""
        code, errors = main(self.words), self.capsys.readouterr().err
        self.check(code, errors)
        if code == 2 and self.out.suffix and "exists. Choose" in errors:
            # A CSV file has no summary by which a finished run is known again.
            assert contents(self.out) == self.right
            code = 0
        if code == 2:
            assert any(excuse in errors for excuse in self.excuses), errors
        self.events["refusals" if code else "results"] += 1


@pytest.mark.parametrize("trials", [4, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.thorough
def test_every_mishap_ends_in_the_result_or_a_refusal(trials, world, tmp_path, capsys):
    events = Counter()
    for seed in range(trials):
        events += Trial(seed, Path(tmp_path, str(seed)), world, capsys).play()
    print(dict(events))
    assert events["results"] + events["refusals"] == trials
    assert events["results"] >= 0.7 * trials
    assert min(events[name] for name in ("kills", "removed", "truncated", "foreign")) >= trials / 8
    assert events["second runs"] >= trials / 8
