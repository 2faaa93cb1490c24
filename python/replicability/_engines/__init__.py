"""The engines turn studies and priors into draws or counts.

"Equation" refers to docs/derivations.md.
"""
