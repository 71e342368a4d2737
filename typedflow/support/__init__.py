"""Plumbing that knows nothing of stages."""
