"""This package has small real data sets, a simulator of eQTL triplets, and the tutorials' files."""

from replicability.datasets._examples import write_example
from replicability.datasets._real import load_bcg, load_penguins, load_towels
from replicability.datasets._simulated import simulate_eqtl

__all__ = ["load_bcg", "load_penguins", "load_towels", "simulate_eqtl", "write_example"]
