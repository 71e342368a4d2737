"""A model's outputs on whole cases, in their order and in physical units."""

from typedflow.surrogate.prediction.predicting import predict

__all__ = ["predict"]
