"""Typed dataflow pipelines, checked before any data is read."""
