# OpenFOAM's lid-driven cavity. Its fields are cell data, so the positions are cell centres.
data_specs:
  position_dim: 3
  domains:
    surface: {output_dims: {pressure: 1}}
    volume: {output_dims: {pressure: 1, velocity: 3}}
num_surface_points: 32
num_volume_points: 256
dataset:
  root: ../../../shared/data/cfd
  cases: openfoam_cavity
  fields:
    surface_position: {file: fixedWalls.vtp}
    surface_pressure: {file: fixedWalls.vtp, array: p}
    volume_position: {file: internal.vtu}
    volume_pressure: {file: internal.vtu, array: p}
    volume_velocity: {file: internal.vtu, array: U}
