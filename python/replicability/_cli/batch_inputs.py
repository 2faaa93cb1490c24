"""The options of `replicability batch` name its data, and any other data that teach its priors."""

from argparse import Namespace
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from replicability._cli import applicable, inputs
from replicability._data.sources import Reduced
from replicability._io import saved
from replicability._models.computed import reduce_computed
from replicability._models.many_effects import ManyEffects
from replicability._utils.errors import InputError
from replicability._utils.threads import thread_count

if TYPE_CHECKING:
    from replicability import BatchReplicabilityEstimator
    from replicability.genome import GenotypeFiles, LongFile, StudyFiles, WideFiles


def named_files(options: Namespace) -> list[str]:
    return [word for word in options.file if "=" in word and not Path(word).exists()]


def kind_of(options: Namespace) -> tuple[str, list[Path]]:
    """The result is the kind of input, and the tables that the options name."""
    if sum(map(bool, (options.file, options.wide, options.genotypes))) != 1:
        raise InputError("Give one long table, STUDY=FILE for each study, --wide or --genotypes.")
    named = named_files(options)
    if len(options.file) > max(len(named), 1):
        raise InputError("Name the study of each file, as in CEU=ceu.parquet FIN=fin.parquet.")
    if named:
        return "STUDY=FILE inputs", [Path(word.partition("=")[2]) for word in named]
    if options.genotypes:
        return "--genotypes", [options.genotypes]
    kind = "--wide" if options.wide else applicable.LONG
    return kind, list(map(Path, options.wide or options.file))


def streamed(options: Namespace) -> "StudyFiles | WideFiles | LongFile | GenotypeFiles | None":
    """The result is the files, if they are to go through buckets on disk."""
    named, dialect = named_files(options), vars(inputs.dialect(options))
    if not (named or options.wide or options.stream or options.scheduler):
        return None
    if options.effect:
        raise InputError("--effect works in memory, without --stream or --scheduler.")
    from replicability import genome
    from replicability._cli import genome_files

    if options.genotypes:
        return genome_files.genotype_files(options)
    if options.wide:
        return genome.WideFiles(*options.wide, variance=options.wide_variances, **dialect)
    if not named:
        return genome.LongFile(options.file[0], **dialect)
    return genome_files.study_files(named, options)


def read(
    batch: "BatchReplicabilityEstimator", options: Namespace, columns: dict[str, Any]
) -> Reduced:
    if not options.genotypes:
        own_eps = [options.eps_column] if options.eps_column else []
        keys = [str(key) for key in batch._roles().triplet]
        path = Path(options.file[0])
        table = inputs.read_columns(path, options, columns, keys, own_eps)
        if (recipe := inputs.recipe(options)) is None:
            return batch.reduce(table)
        roles = replace(batch._roles(), outcome=None, se=None)
        return reduce_computed(table, recipe, roles, thread_count(batch.n_jobs)).reduced
    from replicability._cli.genome_files import genotype_files

    return batch.reduce(genotype_files(options))


def teacher(batch: ManyEffects, options: Namespace, columns: dict[str, Any]) -> ManyEffects | None:
    """The result has learned from --learn-from, which is read with the options of the data."""
    if not options.learn_from:
        return None
    first, *others = map(Path, options.learn_from)
    is_saved = first.suffix.lower() in saved.SUFFIXES and not others
    applicable.check_learn_from(options, is_saved=is_saved)
    if is_saved:
        return ManyEffects.load(first)
    changed = {"file": options.learn_from, "wide": None, "genotypes": None, "scheduler": None}
    own = Namespace(**vars(options) | changed)
    if options.wide:
        own.file, own.wide = [], options.learn_from
    if (options.wide and len(own.wide) != 2) or kind_of(own)[0] != kind_of(options)[0]:
        raise InputError(
            "--learn-from takes a saved batch, or files of the same kind as the data: a long "
            "table, STUDY=FILE for each study, or with --wide two matrices."
        )
    # Unselected tests need no column that only --by asks for.
    learner = cast("BatchReplicabilityEstimator", copy(batch))
    learner.triplet = tuple(options.triplet or ["triplet"])
    if (files := streamed(own)) is not None:
        from replicability.genome._runs import fit_alone

        return fit_alone(learner, files)
    return learner.fit(read(learner, own, columns))
