# Written by `typedflow convert`, and again by each run of it.
data_specs:
  position_dim: 3
  domains:
    surface:
      output_dims: {pressure: 1}
draw_blocks: 32
dataset: {root: .}
