"""The config of an aero pipeline and of its data set, and the rules that its keys must meet."""

from typedflow.aero.config.pipeline import AeroConfig, load_config_or_spec

__all__ = ["AeroConfig", "load_config_or_spec"]
