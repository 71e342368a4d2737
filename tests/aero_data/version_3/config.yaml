# The store beside this file pins version 3 of its format. Never write it again.
data_specs: {position_dim: 3, surface_output_dims: {pressure: 1}}
dataset:
  root: cases
  fields:
    surface_position: body.vtk
    surface_pressure: {file: body.vtk, array: p}
