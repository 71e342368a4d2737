# The store and the statistics beside this file pin version 1 of their formats. Never write them again.
data_specs: {position_dim: 3, surface_output_dims: {pressure: 1}}
dataset:
  root: cases
  fields:
    surface_position: body.vtk
    surface_pressure: {file: body.vtk, array: p}
