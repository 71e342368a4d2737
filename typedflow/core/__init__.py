"""Stages, their composites and the one way of calling them."""
