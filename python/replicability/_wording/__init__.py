"""Results become sentences here, for the terminal, a notebook and the report."""
