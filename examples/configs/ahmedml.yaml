# Five Ahmed bodies from AhmedML, surface only, for a point-based model.
data_specs:
  position_dim: 3
  domains:
    surface:
      output_dims: {pressure: 1, friction: 3}
      feature_dim: {surface_normals: 3}
use_physics_features: true
num_surface_points: 2048
dataset:
  root: ../../../shared/data/cfd/ahmedml
  cases: "run_*"
  splits: {test: [run_5]}
  fields:
    surface_position: {file: "boundary_*.vtp"}
    surface_pressure: {file: "boundary_*.vtp", array: pMean}
    surface_friction: {file: "boundary_*.vtp", array: wallShearStressMean}
    surface_normals: {file: "boundary_*.vtp", derive: normals}
