"""Each study's association results are read and joined."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import polars as pl

from replicability._data.account import Account, Line, check_joined, check_usable
from replicability._data.sources import Reduced, Roles, arrange, as_list, from_estimates
from replicability._data.studies import REASONS
from replicability._io.streams import Dialect, Stream
from replicability._utils.allow import refuse
from replicability._utils.errors import InputError
from replicability._utils.messages import listing
from replicability._utils.threads import ahead
from replicability.genome import _join_guards as guards
from replicability.genome import _layouts as layouts
from replicability.genome._alleles import UNKNOWN, UNPLACED, from_format_1
from replicability.genome._estimates import Unit
from replicability.genome._join import Joined, Survey, join
from replicability.genome._qtltools import supplied_header
from replicability.genome._streamed import File, Streamed, check_min_maf, summary_only
from replicability.genome._tool_file import OTHER_TESTS, Reading, ToolFile, sidecar

REPEATED = "repeated"
FAILURES = ("failed test", "missing standard error")


@dataclass(frozen=True)
class StudyFiles(Streamed):
    """Each study's association results, joined on phenotype and variant with the alleles aligned.

    The common tools' formats are recognised by their columns, and `column_names` fits others.
    The order of the files changes nothing.

    Parameters
    ----------
    files : dict of study to a file, or to a list of files
    column_names : dict of role to column, optional
        Such as `{"id": "SNP", "estimate": "B", "se": "SE"}`, for the files that have these columns.
        A study's label, with such a dict as its value, names the columns of that study alone.
    min_maf : float
        A study's row is left out if its minor allele is rarer than this.
    phenotype : str, optional
        Names the phenotype of files that have no such column, to join them to files that do.
    strip_versions : bool
        ENSG00000227232.5 becomes ENSG00000227232.
    z_scores : bool
        Puts every study on the scale of those that have z-scores alone.
    decimal : {".", ","}, optional
        Needed only where a text file leaves it in doubt.
    encoding : str
    sheet : str, optional
    """

    files: Mapping[str, File | Sequence[File]]
    _: KW_ONLY
    column_names: Mapping[str, str | float | Mapping[str, str | float]] | None = None
    min_maf: float = 0.0
    phenotype: str | None = None
    strip_versions: bool = False
    z_scores: bool = False
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    _survey: Survey | None = field(default=None, init=False, repr=False)

    def _files(self) -> list[tuple[str, Path]]:
        pairs = (
            (str(label), Path(str(f))) for label, own in self.files.items() for f in as_list(own)
        )
        return sorted(set(pairs))

    def _labels(self) -> list[str]:
        return sorted({label for label, _ in self._files()})

    def paths(self) -> list[Path]:
        return [path for _, path in self._files()]

    def description(self) -> dict[str, object]:
        """A setting at its default is None here, as in the runs that were begun without it."""
        return {
            "files": [label for label, _ in self._files()],
            "min_maf": self.min_maf,
            "phenotype": self.phenotype,
            "strip_versions": self.strip_versions,
            "sidecars": [sidecar(path) for path in self.paths()],
            "columns": self._named_columns() if self.column_names else None,
            "z_scores": self.z_scores or None,
            "decimal": self.decimal,
            "sheet": self.sheet,
            "encoding": None if self.encoding == "utf-8" else self.encoding,
        }

    def key(self, roles: Roles) -> Sequence[str | pl.Expr]:
        """A chromosome can have several names until the rows are surveyed, so it is left out."""
        name_hash = pl.col("chromosome").hash().reinterpret(signed=True)
        is_placed = pl.col("position") != UNPLACED
        return ["trait", pl.when(is_placed).then("position").otherwise(name_hash)]

    def expected_rows(self) -> int:
        return sum(Stream.count_rows(path, self._dialect()) for path in self.paths())

    def unit(self) -> str | None:
        unit: str | None = self._unit(self._open()).value
        return unit

    def batches(
        self, roles: Roles, counts: Counter[str], account: Account, threads: int
    ) -> Iterator[pl.DataFrame]:
        summary_only(roles)
        check_min_maf(self.min_maf)
        files = self._open()
        unit = self._unit(files)
        self._check_together(files)
        reading = Reading(
            min_maf=self.min_maf,
            phenotype=self.phenotype,
            strip_versions=self.strip_versions,
            by_name=_joins_by_name(files),
            unit=unit,
            allow=roles.allow,
        )
        builds: dict[str, Path] = {}
        # Rows that go on are counted here too, so that a study without any stops the run early.
        passed = Account(defaultdict(Line, {label: Line() for label in self._labels()}))
        for batch in ahead((job for file in files for job in file.jobs(reading)), threads):
            file, rows = batch.file, batch.rows
            builds = dict.fromkeys(batch.builds, file.stream.path) | builds
            if len(builds) > 1 and not reading.by_name:
                named = " and ".join(f"build {build} in {path}" for build, path in builds.items())
                advice = "Lift the files over to one genome build, unless that has been done."
                refuse(
                    "builds", roles.allow, f"Found {named}, by ids, layout or metadata. {advice}"
                )
            passed.count(file.study, rows["reason"].to_numpy())
            for reason, dropped in batch.dropped.items():
                account.leave_out(file.study, reason, dropped)
                counts[f"rows {'of ' if reason == OTHER_TESTS else ''}{reason}"] += dropped
            if file.has_variants:
                counts["rows without alleles"] += int((rows["second"] == UNKNOWN).sum())
            yield rows
        whole = Account.total([passed, account])
        counts["rows read"] += sum(line.read for line in whole.lines.values())
        check_usable(whole, roles.allow, routine=[OTHER_TESTS])

    def surveyed(self, sample: Callable[[], pl.DataFrame], total: int, roles: Roles) -> Self:
        rows = sample()
        if rows.is_empty():
            return self
        _, survey = self._reduce(rows, roles, is_whole=len(rows) == total)
        surveyed = replace(self)
        object.__setattr__(surveyed, "_survey", survey)
        return surveyed

    def survey(self) -> dict[str, object] | None:
        if self._survey is None:
            return None
        return asdict(self._survey) | {"doubtful": list(self._survey.doubtful)}

    def reduce_rows(self, rows: pl.DataFrame, roles: Roles, threads: int) -> Reduced:
        return self._reduce(rows, roles, is_whole=True)[0]

    def _reduce(
        self, rows: pl.DataFrame, roles: Roles, *, is_whole: bool
    ) -> tuple[Reduced, Survey]:
        """Rows that have not been surveyed are all the rows, or a sample, and so are checked."""
        rows = from_format_1(rows) if "preference" in rows else rows
        labels = self._labels()
        joined = join(rows, len(labels), self._survey)
        guards.check_clashes(joined, labels, roles.allow)
        reduced = _reduced(joined, labels)
        if self._survey is None:
            check_joined(
                reduced.account(),
                roles.allow,
                lambda study: guards.cause_of_few_joins(rows, [labels.index(study)]),
                is_whole=is_whole,
            )
            guards.check_connected(joined, rows, labels, roles.allow)
            guards.check_frequencies(joined, labels, roles.allow)
        return reduced, joined.survey

    def _dialect(self) -> Dialect:
        return Dialect(self.decimal, self.encoding, self.sheet)

    def _stream(self, path: Path) -> Stream:
        stream = Stream.open(path, self._dialect())
        names = supplied_header(stream.header)
        return stream if names is None else stream.without_header(names)

    def _named_columns(self) -> dict[str, dict[str, str]]:
        """Each study has its own, and the empty label has those for any file."""
        named: dict[str, dict[str, str]] = {"": {}}
        for key, value in (self.column_names or {}).items():
            if not isinstance(value, Mapping):
                named[""][key] = str(value)
            elif str(key) in self._labels():
                named[str(key)] = {role: str(name) for role, name in value.items()}
            else:
                raise InputError(
                    f"Columns are named for study {key!r}, but the studies are "
                    f"{listing(self._labels())}."
                )
        for own in named.values():
            layouts.check_roles(own)
        return named

    def _open(self) -> list[ToolFile]:
        named, labels, files = self._named_columns(), self._labels(), []
        streams = [(label, self._stream(path)) for label, path in self._files()]
        fits = [not layouts.absent_columns(named[""], s.header, label) for label, s in streams]
        for (label, stream), has_them in zip(streams, fits, strict=True):
            is_known = label in named or layouts.recognise(stream.header, label) is not None
            # Names that fit no file, or not one that needs them, are reported as absent.
            common = named[""] if has_them or not (is_known and any(fits)) else {}
            own = common | named.get(label, {})
            layout = layouts.choose(stream.header, stream.path, label, own)
            files.append(ToolFile(label, labels.index(label), stream, layout))
        return files

    def _check_together(self, files: list[ToolFile]) -> None:
        if "" in self._labels():
            raise InputError("A study has an empty name. Give each file as STUDY=FILE.")
        # Pan-UKB has the columns of several studies in one file.
        effects = {
            (file.stream.path.resolve(), *map(file.layout.columns.get, ("estimate", "ratio", "z")))
            for file in files
        }
        if len(effects) < len(files):
            raise InputError("One file is given for two studies, and would replicate itself.")
        if len({"phenotype" in f.layout.columns for f in files}) > 1 and self.phenotype is None:
            raise InputError(
                "Only some files name their phenotypes. Name that of the rest with --phenotype."
            )

    def _unit(self, files: list[ToolFile]) -> Unit:
        alone = [file for file in files if file.layout.is_z_alone]
        if not (alone or self.z_scores):
            return Unit.OWN
        if len(alone) < len(files) and not self.z_scores:
            raise InputError(
                f"{alone[0].stream.path} is {alone[0].layout.name} output without an effect size, "
                "and other files have effects in their own units. To put all studies on the scale "
                "of its z-scores, add --z-scores (in Python, z_scores=True)."
            )
        without_n = [file for file in files if not file.layout.has_n]
        if 0 < len(without_n) < len(files):
            raise InputError(
                f"{without_n[0].stream.path} has no sample size, which its z-scores need to be "
                f"compared with the others. Give it with --columns {without_n[0].study}:n=NUMBER, "
                "or name its column."
            )
        return Unit.Z if without_n else Unit.STANDARDIZED


def _joins_by_name(files: list[ToolFile]) -> bool:
    """Files of one layout need no look at their rows."""
    if len({tuple(sorted(file.layout.columns.items())) for file in files}) == 1:
        return False
    return any(file.lacks_positions() for file in files)


def _reduced(joined: Joined, labels: list[str]) -> Reduced:
    entries, (index, notes) = joined.entries, _index_and_notes(joined.triplets)
    triplet, study = entries["triplet"].to_numpy(), entries["study"].to_numpy().astype(np.int64)
    entry, layout = arrange(triplet, study, index, pd.Index(labels, name="study"))
    row = np.empty_like(entry)
    row[entry] = np.arange(len(entry))
    estimate, se, reason = (entries[name].to_numpy()[row] for name in ("estimate", "se", "reason"))
    studies = replace(from_estimates(estimate, se, layout), reason=reason)

    account = Account()
    turned, other_strand = (
        np.bincount(study[entries[name].to_numpy()], minlength=len(labels))
        for name in ("turned", "other_strand")
    )
    for number, label in enumerate(labels):
        account.lines[label].turned = int(turned[number])
        account.lines[label].other_strand = int(other_strand[number])
        account.leave_out(label, REPEATED, joined.repeats[number])
    has_failed = np.isin(reason, [REASONS.index(name) for name in FAILURES])
    counts = {
        "failed tests": int(has_failed.sum()),
        "repeated rows collapsed": joined.repeats.total(),
        "estimates turned to the effect allele": int(turned.sum()),
        "triplets in one study only": int((studies.counts == 1).sum()),
        "indels not joined to one with swapped alleles and no shared rsID": int(
            entries["is_unmatched"].sum()
        ),
    }
    dropped = int(np.count_nonzero(reason))
    return Reduced(studies, dropped, notes=notes, counts=counts, recorded=account)


def _index_and_notes(triplets: pl.DataFrame) -> tuple[pd.Index, pd.DataFrame | None]:
    """Files of genes name no variant, and those of one trait no phenotype."""
    phenotype, variant = triplets["phenotype"], triplets["variant"]
    if (variant == UNKNOWN).all():
        return pd.Index(phenotype.to_pandas()), None
    index = pd.Index(variant.to_pandas())
    if (phenotype != UNKNOWN).any():
        # pandas would sort each level, which takes longer than the join.
        coded = [pd.factorize(names) for names in (pd.Index(phenotype.to_pandas()), index)]
        index = pd.MultiIndex(
            levels=[level for _, level in coded],
            codes=[codes for codes, _ in coded],
            names=["phenotype", "variant"],
            verify_integrity=False,
        )
    return index, triplets.drop("phenotype", "variant").to_pandas().set_axis(index)
