# AhmedML or DrivAerML as Noether stores them, for AB-UPT. Set CAE_ML, or `root`, to the folder that holds
# the runs, then make the statistics: typedflow stats noether_ahmedml_drivaerml.yaml -o cae_ml_stats.yaml
data_specs:
  position_dim: 3
  domains:
    surface: {output_dims: {pressure: 1, friction: 3}}
    volume: {output_dims: {pressure: 1, velocity: 3, vorticity: 3}}
dataset_statistics: cae_ml_stats.yaml
normalize: true
logscale: [volume_vorticity]
position_scaling: isotropic
num_geometry_points: 65_536
num_geometry_supernodes: 16_384
num_surface_anchor_points: 16_384
num_volume_anchor_points: 16_384
dataset:
  root: ${oc.env:CAE_ML,cae_ml}
  cases: "run_*"
  # Every tenth run is held out. To compare with published results, list their runs here.
  splits: {test: ["run_*0"]}
  fields:
    surface_position: surface_position_vtp.pt
    surface_pressure: surface_pressure.pt
    surface_friction: surface_wallshearstress.pt
    volume_position: volume_cell_position.pt
    volume_pressure: volume_cell_totalpcoeff.pt
    volume_velocity: volume_cell_velocity.pt
    volume_vorticity: volume_cell_vorticity.pt
