"""These modules reduce rows, matrices and files to `Studies`."""
