"""The checks of `typedflow check`, and its reports."""
