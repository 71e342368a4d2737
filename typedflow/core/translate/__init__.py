"""Python's annotations and values, and the schema, each in terms of the other."""
