"""The formats that VTK parses, with guards where its readers would guess or crash.

Values keep the file's type, and the points of images are float64. Refused are:

- a count that the file's values contradict, or that is more than the machine holds, before VTK reads;
- a cell that names a point that the mesh lacks, has too few points for its type, or is of no known type;
- an array that has more or fewer values than rows, has the name of another, or has numbers that its type
  cannot hold; and one that a piece lacks, or has in another type, width or order. In an XML file, only the
  keys that need that array fail;
- pieces that do not fill their `WholeExtent`, two blocks of one index, and VTKHDF arrays that were never
  written;
- Fortran's exponents, such as 0.2-100, in text.

The guards follow VTK's source where it fills the arrays of XML and legacy files. The rest was found by trial:
each count in files of all five kinds of mesh was made smaller and far larger, in text and in binary. The
tests keep one file for each kind of fault.
"""
