"""Checking a value against a schema: the fit rule for arrays, and beartype at the other leaves."""

import sys
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

from typedflow.core.translate.to_schema import admitted_classes, class_of
from typedflow.schema.axes import fixed
from typedflow.schema.fit import binding_order, is_standard, require
from typedflow.schema.messages import Mismatch, Path, differs, missing_key, show_path
from typedflow.schema.nodes import (
    ANYTHING,
    MAX_NESTING,
    Array,
    Constant,
    Instance,
    Record,
    Schema,
    Tuple,
    Union,
    Variable,
)
from typedflow.schema.shapes import Match
from typedflow.schema.wording import quoted

if TYPE_CHECKING:
    from numpy.typing import NDArray

REMEMBERED_LAYOUTS = 1024


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_ndarray(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray)


def observed_array(value: Any) -> Array:
    """The schema of one tensor or array, with all its sizes."""
    cls: type = type(value)
    return _observed(cls, value.dtype, value.shape)


@lru_cache(maxsize=4096)
def _observed(cls: type, dtype: object, shape: tuple[int, ...]) -> Array:
    name = getattr(dtype, "name", None) or str(dtype).rpartition(".")[2]
    return Array(class_of(cls), frozenset({name}), tuple(map(fixed, shape)))


def as_ndarray(tensor: Any) -> "NDArray[Any] | None":
    """A NumPy view of a tensor's memory; None if it has a gradient, or NumPy lacks its dtype or device."""
    try:
        view: NDArray[Any] = tensor.numpy()
    except (RuntimeError, TypeError):
        return None
    return view


def observe(value: object, depth: int = 0) -> Schema:
    """The schema of one value, down to its records and arrays."""
    if is_tensor(value) or is_ndarray(value):
        return observed_array(value)
    if isinstance(value, Mapping) and depth < MAX_NESTING and all(isinstance(key, str) for key in value):
        return Record({key: observe(each, depth + 1) for key, each in value.items()})
    return Instance(class_of(type(value)))


def layout_of(values: Iterable[object]) -> tuple[object, ...]:
    """Classes, dtypes and shapes: all that a verdict on arrays depends on, and quick to hash."""
    return tuple(
        [
            (type(each), getattr(each, "dtype", None), getattr(each, "shape", None))
            if hasattr(each, "__array__")
            else type(each)
            for each in values
        ]
    )


def check_value(value: Any, wanted: Schema, match: Match, deep: bool, path: Path = ()) -> None:
    """Raise `Mismatch` unless the value is what `wanted` says. Only `deep` reads containers and contents."""
    match wanted:
        case Array() if hasattr(value, "shape") and hasattr(value, "dtype"):
            require(observed_array(value), wanted, match, path)
            if deep and _has_validators(wanted.hint):
                _check_with_beartype(value, wanted, path)
        case Record() if isinstance(value, Mapping):
            _check_record(value, wanted, match, deep, path)
        case Instance() if isinstance(value, admitted_classes(wanted)):
            if deep:
                _check_contents(value, wanted, match, path)
        case Tuple() if isinstance(value, tuple) and len(value) == len(wanted.items):
            _check_members(value, dict(enumerate(wanted.items)), match, deep, path)
        case Constant() if type(value) is type(wanted.value) and value == wanted.value:
            pass
        case Union():
            _check_union(value, wanted, match, deep, path)
        case Variable():
            check_value(value, wanted.bound, match, deep, path)
        case Array() | Record() | Instance() | Tuple() | Constant():
            raise _other_type(value, wanted, path)


def _other_type(value: object, wanted: Schema, path: Path) -> Mismatch:
    found = observe(value)
    if isinstance(found, Instance) and isinstance(value, str | int) and len(str(value)) < 40:
        found = Constant(value, found) if isinstance(wanted, Constant | Union) else found
    return differs("type", "the type does not fit", path, found, wanted)


def _check_record(value: Mapping[Any, object], wanted: Record, match: Match, deep: bool, path: Path) -> None:
    for key in wanted.fields:
        if key not in value and key not in wanted.optional:
            raise missing_key(path, key, Record(dict.fromkeys(map(str, value), ANYTHING)))
    present: dict[object, Schema] = {key: each for key, each in wanted.fields.items() if key in value}
    _check_members(value, present, match, deep, path)


def _check_members(value: Any, wanted: Mapping[Any, Schema], match: Match, deep: bool, path: Path) -> None:
    for key in sorted(wanted, key=lambda key: binding_order(wanted[key])):
        check_value(value[key], wanted[key], match, deep, (*path, key))
    for key, want in wanted.items() if deep else ():
        if isinstance(want, Array) and want.index:
            axis = want.index.axis
            check_index_range(value[key], match.sizes().get(axis.name, axis.size), (*path, key))


def check_index_range(indices: Any, rows: int | None, path: Path) -> None:
    if 0 in indices.shape:
        return
    lowest, highest = int(indices.min()), int(indices.max())
    if lowest < 0 or (rows is not None and highest >= rows):
        bounds = "from 0" if rows is None else f"from 0 to {rows - 1}"
        fix = f"It holds {lowest if lowest < 0 else highest}."
        need = f"{show_path(path)} to hold row numbers {bounds}"
        raise Mismatch("index", "an index is out of range", need, fix=fix)


def _check_union(value: object, wanted: Union, match: Match, deep: bool, path: Path) -> None:
    near: list[Mismatch] = []
    for member in wanted.members:
        trial = match.trial()
        try:
            check_value(value, member, trial, deep, path)
        except Mismatch as mismatch:
            if isinstance(value, admitted_classes(member)) and not isinstance(member, Constant):
                near.append(mismatch)
        else:
            return match.adopt(trial)
    raise near[0] if len(near) == 1 else _other_type(value, wanted, path)


def _check_contents(value: object, wanted: Instance, match: Match, path: Path) -> None:
    # beartype looks at one element of a container, so containers are walked here.
    if is_standard(wanted.cls) and wanted.args:
        if isinstance(value, Mapping):
            for key, each in value.items():
                check_value(key, wanted.args[0], match.nested(), True, (*path, f"key {quoted(key)}"))
                check_value(each, (*wanted.args, ANYTHING)[1], match.nested(), True, (*path, key))
        elif isinstance(value, Collection):
            for position, each in enumerate(value):
                check_value(each, wanted.args[0], match.nested(), True, (*path, position))
    plain = isinstance(wanted.hint, type | None) and not wanted.cls.structural
    if _has_validators(wanted.hint) or not (plain or (is_standard(wanted.cls) and wanted.args)):
        _check_with_beartype(value, wanted, path)


def _has_validators(hint: object) -> bool:
    notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    return any(type(note).__module__.startswith("beartype") for note in notes)


def _check_with_beartype(value: object, wanted: Array | Instance, path: Path) -> None:
    from beartype import BeartypeConf, door, roar
    from jaxtyping import jaxtyped

    hint: Any = wanted.hint
    if isinstance(wanted, Array):
        # The shape is settled already, and a formula in it would name axes of other keys.
        hint = Annotated[(object, *get_args(hint)[1:])]
    try:
        with jaxtyped("context"):
            door.die_if_unbearable(value, hint, conf=BeartypeConf(is_pep484_tower=True, is_color=False))
    except roar.BeartypeDoorHintViolation as violation:
        reason = "beartype: " + str(violation).removeprefix("Die_if_unbearable() ")
        raise differs("type", "the value is refused", path, observe(value), wanted, reason) from None
    except roar.BeartypeException:
        # A protocol that is not runtime-checkable, for one: nothing can be said of the value.
        return


class EntryCheck:
    """Keys, dtypes and shapes, checked in every mode. A layout that has passed once is not checked again."""

    def __init__(self, wanted: Schema) -> None:
        self._wanted = wanted
        flat = isinstance(wanted, Record) and all(
            isinstance(each, Array | Instance) for each in wanted.fields.values()
        )
        self._keys = tuple(wanted.fields) if flat and isinstance(wanted, Record) else None
        self._passed: set[object] = set()

    def __call__(self, value: object) -> None:
        if self._keys is None or not isinstance(value, dict):
            return check_value(value, self._wanted, Match(), deep=False)
        layout = layout_of([value.get(key, ...) for key in self._keys])
        if layout not in self._passed:
            check_value(value, self._wanted, Match(), deep=False)
            if len(self._passed) >= REMEMBERED_LAYOUTS:
                self._passed.clear()
            self._passed.add(layout)
        return None
