data_specs:
  position_dim: 3
  conditioning_dims:
    design: 5
  domains:
    surface:
      output_dims:
        pressure: 1
      feature_dim:
        surface_sdf: 1
        surface_normals: 3
    volume:
      output_dims:
        velocity: 3
      feature_dim:
        volume_sdf: 1
        volume_normals: 3
seed: 0
num_surface_points: 12
num_volume_points: 20
num_supernodes: 4
num_surface_queries: 6
num_volume_queries: 7
use_physics_features: true
