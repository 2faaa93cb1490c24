"""A long table, or two wide ones, can be streamed."""

from replicability.genome._long_file import LongFile
from replicability.genome._wide_files import WideFiles

__all__ = ["LongFile", "WideFiles"]
