"""Python files in an editor. mypy reads them, and nothing imports them."""
