"""Typed, repeatable and resumable batches, on torch's DataLoader."""

from typedflow.loader.loader import Loader

__all__ = ["Loader"]
