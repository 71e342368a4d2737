"""Between mypy's types and expressions, and the schema."""
