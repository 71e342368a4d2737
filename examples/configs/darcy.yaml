# Darcy flow from neuraloperator's files, for darcy_operator.py. Each file holds all its cases in two arrays.
data_specs:
  position_dim: 2
  domains:
    volume:
      output_dims: {pressure: 1}
      feature_dim: {permeability: 1}
use_physics_features: true
grid: {domain: volume}
dataset:
  root: ../../../shared/data/formats/darcy_grid
  files: "darcy_*_16.pt"
  splits: {test: darcy_test_16.pt}
  fields:
    permeability: {array: x, axes: case x y}
    volume_pressure: {array: y, axes: case x y}
