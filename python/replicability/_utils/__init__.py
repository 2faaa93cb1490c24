"""These modules hold the checks, limits, messages and types that every layer uses."""
