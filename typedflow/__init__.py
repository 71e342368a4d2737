"""Typed dataflow pipelines, checked before any data is read."""

import importlib as _importlib
import typing as _typing

from typedflow import migrations as _migrations

_migrations.serve_old_modules()

if _typing.TYPE_CHECKING:
    from typedflow._api import *  # noqa: F403
else:
    # The names load on first use, so that the mypy plugin starts without the run time.
    def __getattr__(name: str) -> object:
        module = _importlib.import_module("typedflow._api")
        api = {key: value for key, value in vars(module).items() if not key.startswith("_")}
        globals().update(api, __all__=sorted(api))
        if name not in globals():
            raise AttributeError(f"module 'typedflow' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        __getattr__("__all__")
        return sorted(globals())
