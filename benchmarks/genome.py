"""Ten million triplets in four shuffled tensorQTL files, through the command. Takes ten minutes."""

import tempfile
from pathlib import Path

import polars as pl
from common import best, command, row
from joining import through_buckets, write_files

TRIPLETS, KIND = 10_000_000, "tensorQTL.parquet"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        files = write_files(folder, int(0.98 * TRIPLETS), KIND)
        named = [f"{label}={path}" for label, path in files.items()]
        seconds, megabytes = command("batch", *named, "--eps", 0.1, "--out", folder / "out")
        joining, (joined, _) = best(lambda: through_buckets(files, KIND), 1)
        assert (
            pl.scan_parquet(folder / "out" / "*.parquet").select(pl.len()).collect().item()
            == joined
        )
    job, inputs = "`replicability batch STUDY=FILE`", "1e7 triplets × 4 shuffled files"
    row(job, inputs, seconds, "(peak memory in MB)", ratio=megabytes, most=2000)
    row(
        "its reading and joining",
        inputs,
        joining,
        "(share of it)",
        ratio=joining / seconds,
        most=0.2,
    )
