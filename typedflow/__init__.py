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
        api = _importlib.import_module("typedflow._api")
        if name != "__all__" and name not in api.__all__:
            raise AttributeError(f"module 'typedflow' has no attribute {name!r}")
        globals()[name] = getattr(api, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
