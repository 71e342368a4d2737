"""Running a model on its own predictions, step after step."""
