"""Handing a trained model over: the state of its pipeline, its training ranges, and `Predictor`."""
