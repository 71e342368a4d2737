# Burgers' equation on a ring of 16 points: 400 trajectories of 17 steps, all in one array.
data_specs:
  position_dim: 1
  domains:
    volume: {output_dims: {u: 1}}
time: {history: 2, target: delta, noise: 0.001}
grid: {domain: volume}
dataset:
  root: ../../../shared/data/formats/burgers_times
  fields:
    volume_u: {file: burgers_test_16.pt, array: y, axes: "case time x"}
  splits:
    test: {fraction: 0.1, seed: 0}
