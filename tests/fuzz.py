"""Fuzzes the package's own parsers with atheris: `python tests/fuzz.py -max_total_time=600`.

A file must give finite results or an error that the package itself words. Numbers written in any
locale must read back exactly, or be refused.
"""

import contextlib
import io
import sys
import tempfile
import traceback
import warnings
from importlib import import_module
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["replicability"]):
    import replicability
    from replicability import BatchReplicabilityEstimator, genome
    from replicability._cli import arguments, inputs
    from replicability._io.tables import Dialect, read_table

PACKAGE = Path(replicability.__file__).parent
TOKENS = [
    *(c.encode() for c in ",;\t| \n\r\"'.-+e019_:#=/\0\ufeff\xa0\u2212\u0663é"),
    *b"NA nan inf 1e308 1e-320 Total chr X 23 ADD <DEL> _b37 study 1,234 \r\n \xff".split(b" "),
]
STUDIES = "study,estimate,se\na,0.1,0.2\nb,0.3,0.1\nc,-1,2\n"
QTL = "phenotype_id\tvariant_id\tslope\tslope_se\taf\ng\tchr1_5_A_G_b38\t0.1\t0.2\t0.3\n"
QTL += "g\trs1\t1\t2\t.1\n"
PLINK = "#CHROM\tPOS\tID\tREF\tALT\tA1\tTEST\tOR\tSE\n1\t5\t.\tA\tG\tA\tADD\t1.1\t0.2\n"
WIDE = "id,a,b\nr1,0.1,0.2\nr2,0.3,0.4\n"
PHENOTYPES = "#chr\tstart\tend\tid\ts0\ts1\ts2\ts3\n1\t4\t5\tg\t1\t2.5\t3\t3.2\n"
VCF = (
    '##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ts0\ts1\ts2\ts3\n"
    "1\t5\tv\tA\tG\t.\t.\t.\tGT\t0/0\t0/1\t1/1\t0/1\n"
)
SAMPLES = "sample,study\ns0,a\ns1,a\ns2,a\ns3,a\n"
CLEAN = {
    "studies.csv": STUDIES,
    "qtl.tsv": QTL,
    "wide.csv": WIDE,
    "phenotypes.tsv": PHENOTYPES,
    "genotypes.vcf": VCF,
    "samples.csv": SAMPLES,
}
PARSER = arguments.build_parser()


def command(words):
    options = PARSER.parse_args(words.split())
    with contextlib.redirect_stdout(io.StringIO()):
        import_module(f"replicability._cli.{options.command}").run(options)


def reduce(source):
    studies = (
        BatchReplicabilityEstimator(se="se", outcome="estimate").reduce(source).studies.usable()
    )
    assert np.isfinite(studies.estimate).all()
    assert (np.isfinite(studies.se) & (studies.se > 0)).all()


def correlation():
    words = "fit studies.csv --se se --eps 1 --error-correlation f.txt"
    inputs.model_settings(PARSER.parse_args(words.split()))


def individuals(phenotypes="phenotypes.tsv", samples="samples.csv", **options):
    options = options if "pairs" in options else options | {"window": 9}
    reduce(genome.read_individuals("genotypes.vcf", phenotypes, samples, **options))


READERS = [
    (STUDIES, lambda: command("meta f.txt --se se")),
    (
        "Title\n\nStudy;x;y\n" + "a;1;2,5\na;2;1.200,5\na;4;3\nb;u;1\n",
        lambda: command("meta f.txt"),
    ),
    ("study,r,n\na,.3,20\nb,.1,30\n", lambda: command("meta f.txt --effect fisher-z r n")),
    (
        "original,se_original,replication,se_replication\n1,.2,.5,.1\n",
        lambda: command("pairs f.txt"),
    ),
    (",a,b\na,1,.2\nb,.2,1\n", correlation),
    (QTL, lambda: reduce(genome.StudyFiles({"a": "f.txt", "b": "qtl.tsv"}, min_maf=0.01))),
    (PLINK, lambda: reduce(genome.StudyFiles({"a": "f.txt", "b": "qtl.tsv"}, phenotype="g"))),
    (WIDE, lambda: reduce(genome.WideFiles("f.txt", "wide.csv"))),
    (WIDE, lambda: reduce(genome.WideFiles("wide.csv", "f.txt"))),
    ("triplet,study,estimate,se\nt,a,1,2\nt,b,1,2\n", lambda: reduce(genome.LongFile("f.txt"))),
    (PHENOTYPES, lambda: individuals(phenotypes="f.txt")),
    (SAMPLES, lambda: individuals(samples="f.txt")),
    ("id,s0,s1,s2,s3\nage,1,5,2,3\n", lambda: individuals(covariates="f.txt")),
    ("variant,gene\nv,g\n", lambda: individuals(pairs="f.txt")),
]


def damaged(text, data):
    """The sample with a few spans replaced, each by a token, a span of its own, or raw bytes."""
    for _ in range(data.ConsumeIntInRange(0, 5)):
        start, source = (data.ConsumeIntInRange(0, len(text)) for _ in range(2))
        choices = (
            data.PickValueInList(TOKENS),
            text[source : source + 30],
            data.ConsumeBytes(2),
            b"",
        )
        end = start + data.PickValueInList([0, 0, 1, 1, 3, 12, 999])
        text = text[:start] + data.PickValueInList(list(choices)) + text[end:]
    return text


def written_numbers(data):
    decimal, group = data.PickValueInList([".,", ",.", ", ", ".'", (".", ""), (",", "")])
    digits, separator = data.ConsumeIntInRange(0, 4), data.PickValueInList(list(";\t,"))
    values = [data.ConsumeInt(data.ConsumeIntInRange(1, 4)) / 10**digits for _ in range(3)]
    marks = str.maketrans({".": decimal, ",": group})
    cells = [f"{value:,.{digits}f}".translate(marks) for value in values]
    lines = [f"study{separator}y", *(f'a{separator}"{cell}"' for cell in cells)]
    Path("f.txt").write_text("\n".join(lines), encoding="utf-8")
    # Unless something says otherwise, 1.234 has a decimal point.
    stated = "," if group == "." and separator != ";" else None
    assert read_table(Path("f.txt"), ["study"], ["y"], Dialect(stated))["y"].tolist() == values


def one_input(raw):
    data = atheris.FuzzedDataProvider(raw)
    try:
        if (index := data.ConsumeIntInRange(0, len(READERS))) == len(READERS):
            return written_numbers(data)
        sample, read = READERS[index]
        Path("f.txt").write_bytes(damaged(sample.encode(), data))
        read()
    except ValueError as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        if PACKAGE not in Path(last.filename).parents or not last.line.startswith("raise"):
            raise


if __name__ == "__main__":
    warnings.simplefilter("error")
    warnings.filterwarnings("ignore", category=UserWarning, module="replicability")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, text in CLEAN.items():
            Path(name).write_text(text, encoding="utf-8")
        defaults = ["-timeout=20", "-max_len=64", "-len_control=0", "-rss_limit_mb=4096"]
        atheris.Setup([sys.argv[0], *defaults, *sys.argv[1:]], one_input)
        atheris.Fuzz()
