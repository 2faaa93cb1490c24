"""These modules put results into sentences, for the terminal, a notebook and the report."""
