# Surface pressure on Ahmed bodies, for train_surrogate.py. The last body is held out.
data_specs:
  position_dim: 3
  domains:
    surface:
      output_dims: {pressure: 1}
      feature_dim: {surface_normals: 3}
      auxiliary_dims: {surface_area: 1}
  kinds: {surface_normals: vector}
transforms:
  - {stage: Center}
augmentations:  # The flow is along x, and the bodies are symmetric in y.
  - {stage: RandomMirror, axis: y}
use_physics_features: true
unnormalized: [surface_normals]
num_surface_points: 1024
dataset:
  root: ../../../shared/data/cfd/ahmedml
  cases: "run_*"
  splits: {test: [run_5]}
  fields:
    surface_position: {file: "boundary_*.vtp"}
    surface_pressure: {file: "boundary_*.vtp", array: pMean}
    surface_normals: {file: "boundary_*.vtp", derive: normals}
    surface_area: {file: "boundary_*.vtp", derive: area}
