"""The files that geneticists have, and runs too large for memory."""

from replicability.genome._individuals import GenotypeFiles, read_individuals
from replicability.genome._long_file import LongFile
from replicability.genome._runs import score_to_parts
from replicability.genome._study_files import StudyFiles
from replicability.genome._wide_files import WideFiles

__all__ = [
    "GenotypeFiles",
    "LongFile",
    "StudyFiles",
    "WideFiles",
    "read_individuals",
    "score_to_parts",
]
