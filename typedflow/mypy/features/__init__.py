"""One file for each place where mypy applies the fit rule."""
