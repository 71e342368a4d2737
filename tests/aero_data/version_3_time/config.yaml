data_specs:
  position_dim: 2
  domains:
    volume: {output_dims: {u: 1}, feature_dim: {kind: 1}}
  dtypes: {kind: int64}
use_physics_features: true
time: {}
grid: {domain: volume}
dataset:
  root: cases
  files: flow.npz
  fields:
    volume_u: {array: u, axes: case time x y, times: t}
    kind: {array: kind, axes: x y}
