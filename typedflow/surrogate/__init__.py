"""From cases to a model and back: steps, the plan of draws, undoing, and prediction."""
