data_specs:
  position_dim: 3
  conditioning_dims: {u_inf: 1}
  global_output_dims: {cd: 1}
  units: {surface_pressure: Pa, surface_position: m}
  kinds: {surface_normals: vector, volume_velocity: vector}
  domains:
    surface:
      output_dims: {pressure: 1}
      feature_dim: {surface_sdf: 1, surface_normals: 3}
      auxiliary_dims: {surface_area: 1}
    volume: {output_dims: {velocity: 3}, feature_dim: {volume_sdf: 1}}
transforms:
  - {stage: Center}
  - {stage: Nondimensionalize, items: [surface_pressure], by: u_inf, power: 2, factor: 0.5}
  - {stage: Counts, factor: 1000}
augmentations:
  - {stage: RandomMirror, axis: y}
  - {stage: RandomRotation, axis: z, degrees: 10}
  - {stage: RandomTranslation, distance: 0.1}
dataset_statistics: stats.yaml
normalize: true
logscale: [surface_pressure]
unnormalized: [surface_normals]
use_physics_features: true
seed: 7
num_surface_points: 4
num_supernodes: 2
num_surface_queries: 2
num_volume_queries: 3
dataset:
  root: cases
  files: "*.npz"
  splits:
    test: {file: held_out.txt}
    val: {fraction: 0.01}
  fields:
    u_inf: {table: runs.csv, key: run, array: speed}
    cd: {table: runs.csv, key: run, array: cd}
