"""Reading Python's annotations: quoted names, inherited fields and type variables."""

import inspect
import sys
import types
import typing
from collections.abc import Mapping
from dataclasses import InitVar
from enum import Enum
from functools import cached_property
from typing import Any, ClassVar, TypeVar, get_args, get_origin

from typing_extensions import is_typeddict

# Their classes annotate their own workings, which are no promise of the user's.
_LIBRARIES = frozenset({*sys.stdlib_module_names, "numpy", "pydantic", "torch", "typing_extensions"})


def resolved(hint: object, module: str, local_names: Mapping[str, Any] | None = None) -> object:
    """`hint` with the names in its strings looked up; as it is where one of them is not defined."""
    holder = types.SimpleNamespace(__annotations__={"hint": hint})
    # A dict of locals, even an empty one, keeps typing from caching a name across modules.
    scopes = getattr(sys.modules.get(module), "__dict__", {}), dict(local_names or {})
    try:
        return typing.get_type_hints(holder, *scopes, include_extras=True)["hint"]
    except (NameError, AttributeError, SyntaxError, TypeError):
        return hint


def type_parameters(holder: object) -> dict[str, Any]:
    """The names that `class G[T]` or `def f[T]` binds, which no module holds."""
    return {each.__name__: each for each in getattr(holder, "__type_params__", ())}


def element_of(container: object) -> Any:
    """`X` for `list[X]` or `Sequence[X]`."""
    return next(iter(get_args(container)), Any)


def free_variables(hint: object) -> tuple[Any, ...]:
    """The type variables in an annotation. A generic class without arguments leaves none free."""
    if isinstance(hint, TypeVar):
        return (hint,)
    return getattr(hint, "__parameters__", ()) if get_origin(hint) else ()


def field_hints(hint: Any) -> dict[str, object]:
    """The annotations of a class or a TypedDict, with those of its bases and its type arguments filled in."""
    cls = get_origin(hint) or hint
    if not isinstance(cls, type) or not (is_typeddict(cls) or _is_users(cls)):
        return {}
    names = {cls.__name__: cls, **type_parameters(cls)}
    written = _own_annotations(cls)
    hints: dict[str, object] = {}
    for base in reversed(vars(cls).get("__orig_bases__", cls.__bases__)):
        # A TypedDict copies the annotations of its bases, without the arguments that it gives them.
        copied = _own_annotations(get_origin(base) or base) if is_typeddict(cls) else {}
        hints |= field_hints(resolved(base, cls.__module__, names))
        written = {key: each for key, each in written.items() if key not in copied or copied[key] != each}
    hints |= {key: resolved(each, cls.__module__, names) for key, each in written.items()}
    values = dict(zip(getattr(cls, "__parameters__", ()), get_args(hint), strict=False))
    order = _own_annotations(cls) if is_typeddict(cls) else hints
    return {key: _substituted(hints[key], values) for key in order}


def attribute_hints(cls: type) -> dict[str, object]:
    """The annotations of the public attributes that instances of a class hold."""
    if issubclass(cls, Enum):
        return {}
    return {
        key: hint
        for key, hint in field_hints(cls).items()
        if not key.startswith("_")
        and not _is_no_attribute(hint)
        and not isinstance(inspect.getattr_static(cls, key, None), property | cached_property)
    }


def _is_users(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    # `make_dataclass` leaves its classes in a module of the standard library, which does not hold them.
    return cls.__module__.partition(".")[0] not in _LIBRARIES or not hasattr(module, cls.__name__)


def _own_annotations(cls: object) -> dict[str, object]:
    if not isinstance(cls, type):
        return {}
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(cls)


def _is_no_attribute(hint: object) -> bool:
    if isinstance(hint, str):
        return "ClassVar" in hint or "InitVar" in hint
    return isinstance(hint, InitVar) or (get_origin(hint) or hint) in (ClassVar, InitVar)


def _substituted(hint: Any, values: Mapping[object, object]) -> object:
    if isinstance(hint, TypeVar):
        return values.get(hint, hint)
    variables = free_variables(hint)
    if not any(each in values for each in variables):
        return hint
    return hint[tuple(values.get(each, each) for each in variables)]
