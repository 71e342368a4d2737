"""Tecplot files in text form."""

from typedflow.data.formats.meshes.tecplot.reader import TecplotReader

__all__ = ["TecplotReader"]
