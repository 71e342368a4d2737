# Five time steps of a pitching NACA 0012 airfoil from SU2, for UPT.
data_specs:
  position_dim: 3
  domains:
    surface:
      output_dims: {pressure: 1}
      feature_dim: {surface_sdf: 1, surface_normals: 3}
    volume:
      output_dims: {velocity: 3}
      feature_dim: {volume_sdf: 1, volume_normals: 3}
use_physics_features: true
num_surface_points: 128
num_volume_points: 1024
num_supernodes: 32
num_surface_queries: 64
num_volume_queries: 512
dataset:
  root: ../../../shared/data/cfd/su2_naca0012_pitching
  cases: "step_*"
  splits: {test: [step_148]}
  fields:
    surface_position: {file: surface.vtp}
    surface_pressure: {file: surface.vtp, array: Pressure}
    surface_normals: {file: surface.vtp, derive: normals}
    volume_position: {file: volume.vtu}
    volume_velocity: {file: volume.vtu, array: Velocity}
    volume_sdf: {file: surface.vtp, derive: sdf}
    volume_normals: {file: surface.vtp, derive: normals}
