"""Each design reduces a study's rows to an estimate and a standard error, for all studies at once.

`rows.reduce_rows` puts the steps in order. docs/designs.md states each method.
"""
