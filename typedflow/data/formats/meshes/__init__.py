"""The formats that VTK and PyVista parse. All need the `vtk` extra."""
