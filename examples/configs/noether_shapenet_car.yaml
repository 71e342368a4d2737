# ShapeNet-Car as Noether stores it. Set SHAPENET_CAR, or `root`, to the folder that holds param0 to param8,
# then make the statistics: typedflow stats noether_shapenet_car.yaml -o shapenet_car_stats.yaml
data_specs:
  position_dim: 3
  domains:
    surface:
      output_dims: {pressure: 1}
      feature_dim: {surface_sdf: 1, surface_normals: 3}
    volume:
      output_dims: {velocity: 3}
      feature_dim: {volume_sdf: 1, volume_normals: 3}
dataset_statistics: shapenet_car_stats.yaml
normalize: true
use_physics_features: true
position_scaling: isotropic
num_surface_points: 3586
num_volume_points: 4096
dataset:
  root: ${oc.env:SHAPENET_CAR,shapenet_car}
  cases: "param*/*"
  splits: {test: [param0]}
  fields:  # The other keys are in files of their own names.
    surface_position: surface_points.pt
    volume_position: volume_points.pt
