"""The mixture is the prior that a batch learns: its components, learning, scoring and lists."""
