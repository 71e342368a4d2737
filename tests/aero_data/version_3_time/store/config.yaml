# Written by `typedflow convert`, and again by each run of it.
data_specs:
  position_dim: 2
  domains:
    volume:
      output_dims: {u: 1}
      feature_dim: {kind: 1}
  dtypes: {kind: int64}
use_physics_features: true
time: {}
grid: {domain: volume, axes: x y}
dataset: {root: .}
