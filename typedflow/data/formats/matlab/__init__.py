"""MATLAB's .mat files. An array has the shape that MATLAB shows, whatever the file's version.

Versions 4 to 7.3 are read. Logicals are 0 and 1. A 1-by-n or n-by-1 vector has one axis, or two if `axes`
names two. `axes` may also name further axes of size 1 at the end, which MATLAB drops. A variable that is
refused, such as a cell array, leaves the file's others readable.

The tests read the files of MATLAB 4.2 to 7.4 that come with SciPy, of which only one is HDF5. Checked once:
pymatreader 1.3.2's test files give the same arrays in version 7.3 as in 7, 6 and 4, and files of GNU Octave
10 give the numbers that went in.
"""

from typedflow.data.formats.matlab.reader import MatlabReader

__all__ = ["MatlabReader"]
