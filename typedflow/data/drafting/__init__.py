"""Drafting a config from a folder of solver files, for `typedflow init`."""
