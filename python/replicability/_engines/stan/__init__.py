"""This engine runs the compiled Stan program that ships with the package."""
