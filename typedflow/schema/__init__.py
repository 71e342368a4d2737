"""The schema and its one fit rule, shared by the run time and the mypy plugin."""
