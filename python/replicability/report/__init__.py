"""A report is one HTML page on a fit or a batch. It loads nothing from anywhere."""

from replicability.report._batch import batch_report
from replicability.report._fit import fit_report

__all__ = ["batch_report", "fit_report"]
