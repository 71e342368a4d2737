"""Builds what the manual takes from the source, and lays out its site."""
