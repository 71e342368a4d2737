"""MATLAB's .mat files. An array has the shape that MATLAB shows, whatever the file's version."""

from typedflow.data.formats.matlab.reader import MatlabReader

__all__ = ["MatlabReader"]
