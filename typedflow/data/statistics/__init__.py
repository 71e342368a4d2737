"""Measuring a data set."""
