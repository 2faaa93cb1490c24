"""From studies and priors to draws."""
