"""Running a model on its own predictions, one time step after another."""
