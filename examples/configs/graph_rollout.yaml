# Heat that spreads through meshed plates, for graph_rollout.py, which simulates and writes them.
data_specs:
  position_dim: 2
  conditioning_dims: {diffusivity: 1}
  domains:
    plate:
      output_dims: {temperature: 1}
      feature_dim: {plate_node_type: 1}
graph: {domain: plate, edges: mesh}
time: {target: delta, noise: 0.01}
augmentations:
  - {stage: RandomRotation, axis: z, degrees: 180}
use_physics_features: true
unnormalized: [plate_position]  # Edges are about 1 long as they are.
dataset:
  root: plates
  cases: "plate_*"
  splits: {test: ["plate_1?"]}
  fields:
    plate_position: {file: "heat_{time}.vtu", time: 0}
    plate_temperature: {file: "heat_{time}.vtu", array: T}
    plate_node_type: {file: boundary.vtm, derive: block, block: [heater, insulated]}
