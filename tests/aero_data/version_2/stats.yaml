# typedflow statistics, version 2
position_scaling: isotropic
raw_pos_min: [0.0, 0.0, 0.0]
raw_pos_max: [1.0, 1.0, 1.0]
surface_pressure_mean: [25.0]
surface_pressure_std: [11.180339887498949]
surface_pressure_logscale_mean: [3.1474942454278123]
surface_pressure_logscale_std: [0.4937165503301453]
measured:
  cases:
    run_1:
      surface_position: [b5fd4cdc, 3.375, 1.948557]
      surface_pressure: [615f34c6, 25.0, 11.18034]
  transforms: []
  units: {}
  left_out: []
