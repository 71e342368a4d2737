"""Converted data sets."""
