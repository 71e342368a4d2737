"""Data specs, and the TypedDicts derived from them."""

import importlib as _importlib
import typing as _typing

__all__ = ["DomainSpec", "ModelDataSpecs", "sample_type"]

if _typing.TYPE_CHECKING:
    from typedflow.specs.fields import sample_type
    from typedflow.specs.model import DomainSpec, ModelDataSpecs
else:
    # The names load on first use, so that the header of a generated module is read without pydantic.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "fields" if name == "sample_type" else "model"
        return getattr(_importlib.import_module(f"{__name__}.{module}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
