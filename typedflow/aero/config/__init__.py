"""The config of an aero pipeline and of its data set."""

from typedflow.aero.config.pipeline import AeroConfig

__all__ = ["AeroConfig"]
