"""Checking a value against a schema: the fit rule for arrays, and beartype at the other leaves."""

import sys
from collections.abc import Callable, Collection, ItemsView, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

from typedflow.core.translate.to_schema import (
    NumpyArguments,
    Unchecked,
    admitted_classes,
    bind_variables,
    class_of,
    elements_of,
    fields_of,
)
from typedflow.schema.axes import fixed
from typedflow.schema.fit import binding_order, is_standard, require
from typedflow.schema.messages import Mismatch, Path, differs, missing_key, namesakes, show, show_path
from typedflow.schema.nodes import (
    ANYTHING,
    LIST,
    MAX_NESTING,
    SEQUENCE,
    Array,
    Constant,
    Instance,
    Record,
    Schema,
    Tuple,
    Union,
    Unknown,
    Variable,
)
from typedflow.schema.shapes import Match
from typedflow.schema.wording import quoted

if TYPE_CHECKING:
    from numpy.typing import NDArray

REMEMBERED_LAYOUTS = 1024
_REFUSED = "the value is refused"
_ABSENT = object()


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_ndarray(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray)


def is_array(value: object) -> bool:
    return is_tensor(value) or is_ndarray(value)


def observed_array(value: Any) -> Array:
    """The schema of one tensor or array, with all its sizes."""
    cls: type = type(value)
    return _observed(cls, value.dtype, value.shape)


@lru_cache(maxsize=4096)
def _observed(cls: type, dtype: object, shape: tuple[int, ...]) -> Array:
    name = getattr(dtype, "name", None) or str(dtype).rpartition(".")[2]
    return Array(class_of(cls), frozenset({name}), tuple(map(fixed, shape)))


def as_ndarray(tensor: Any) -> "NDArray[Any] | None":
    """A NumPy view of a tensor's memory; None if it has a gradient or no values, or NumPy cannot hold it."""
    if hasattr(tensor, "is_missing"):
        return None
    try:
        view: NDArray[Any] = tensor.numpy()
    except (RuntimeError, TypeError):
        return None
    return view


def observe(value: object, depth: int = 0) -> Schema:
    """The schema of one value, down to its records and arrays."""
    if is_array(value):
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


def layout_decides(schema: Schema, outermost: bool = True) -> bool:
    """Whether values with the same keys, classes, dtypes and shapes all get the same verdict."""
    match schema:
        case _ if schema.validators:
            return False
        case Array():
            return schema.index is None
        case Record():
            return all(layout_decides(each, False) for each in schema.fields.values())
        case Instance(args=(element,)) if outermost and schema.cls.name in (LIST.name, SEQUENCE.name):
            return layout_decides(element, False)
        case Instance(args=(), cls=cls) if not cls.structural and isinstance(schema.hint, type | None):
            own = cls.handle
            return is_standard(cls) or (own is not None and not (fields_of(own).fields or elements_of(own)))
    return schema == ANYTHING


def check_value(
    value: Any, wanted: Schema, match: Match, deep: bool, path: Path = (), marks: list[str] | None = None
) -> None:
    """Raise `Mismatch` unless the value is what `wanted` says, and list in `match` what cannot be checked.

    Only `deep` reads containers, attributes and contents. `marks` gets a sentence for each array whose marks
    its values cannot show.
    """
    _Checker(deep, marks).check(value, wanted, match, path)


def check_index_range(indices: Any, rows: int | None, path: Path) -> None:
    if 0 in indices.shape or hasattr(indices, "is_missing"):
        return
    lowest, highest = int(indices.min()), int(indices.max())
    if lowest < 0 or (rows is not None and highest >= rows):
        bounds = "from 0" if rows is None else f"from 0 to {rows - 1}"
        fix = f"It holds {lowest if lowest < 0 else highest}."
        need = f"{show_path(path)} to hold row numbers {bounds}"
        raise Mismatch("index", "an index is out of range", need, fix=fix)


class _Checker:
    def __init__(self, deep: bool, marks: list[str] | None) -> None:
        self._deep, self._marks = deep, marks
        # The objects whose attributes have passed or are being read, as objects may refer to each other.
        self._visited: dict[tuple[int, tuple[Schema, ...]], object] = {}

    def check(self, value: Any, wanted: Schema, match: Match, path: Path) -> None:
        self._form(value, wanted, match, path)
        self._values(value, wanted, match, path)

    def _form(self, value: Any, wanted: Schema, match: Match, path: Path) -> None:
        match wanted:
            case Array() if hasattr(value, "shape") and hasattr(value, "dtype"):
                found = observed_array(value)
                if self._marks is not None and wanted.marks:
                    shown = " or ".join(map(repr, wanted.marks))
                    self._marks.append(_cannot_be_checked(path, f"no value shows {shown}"))
                if any(axis.extent == "whole" for axis in wanted.shape or ()):
                    if self._marks is not None:
                        self._marks.append(_cannot_be_checked(path, "no value shows that its rows are whole"))
                    wanted = wanted.changed(
                        shape=tuple(replace(axis, extent=None) for axis in wanted.shape or ())
                    )
                if wanted.marks:
                    # No value shows its meaning. The edge's types have answered for it.
                    wanted = wanted.unmarked()
                require(found, wanted, match, path)
            case Record() if isinstance(value, Mapping):
                self._record(value, wanted, match, path)
            case Instance() if isinstance(value, admitted_classes(wanted)):
                if self._deep:
                    self._contents(value, wanted, match, path)
            case Tuple() if isinstance(value, tuple) and wanted.spread(len(value)) is not None:
                self._tuple(value, wanted, match, path)
            case Constant() if type(value) is type(wanted.value) and value == wanted.value:
                pass
            case Union():
                self._union(value, wanted, match, path)
            case Variable():
                self.check(value, wanted.bound, match, path)
            case Unknown():
                _unverified(match, path, wanted.reason)
            case Array() | Record() | Instance() | Tuple() | Constant():
                raise _other_type(value, wanted, path)

    def _values(self, value: Any, wanted: Schema, match: Match, path: Path) -> None:
        """What depends on more than classes and shapes. It comes second, when the axes are bound."""
        if not self._deep:
            return
        if isinstance(wanted, Array) and wanted.index:
            axis = wanted.index.axis
            rows = match.sizes().get(axis.name, axis.size)
            check_index_range(value, rows, path)
            if rows is None:
                _unverified(
                    match, path, f"nothing beside it has the axis {quoted(axis.name)} that it indexes"
                )
        for validator in wanted.validators:
            match validator:
                case Unchecked():
                    _unverified(match, path, validator.reason)
                case NumpyArguments():
                    if validator.scalars and not issubclass(value.dtype.type, validator.scalars):
                        names = " or ".join(each.__name__ for each in validator.scalars)
                        raise Mismatch("dtype", "the dtype does not fit", names, [(path, observe(value))])
                    self.check(value.shape, validator.shape, match, (*path, "shape"))
                case _ if hasattr(value, "is_missing"):
                    pass
                case _ if type(validator).__module__.startswith("beartype"):
                    _check_with_beartype(value, Annotated[object, validator], wanted, match, path)
                case _:
                    _unverified(match, path, f"debug mode runs beartype's validators, but not {validator!r}")

    def _record(self, value: Mapping[Any, object], wanted: Record, match: Match, path: Path) -> None:
        for key in wanted.fields:
            if key not in value and key not in wanted.optional:
                raise missing_key(path, key, Record(dict.fromkeys(map(str, value), ANYTHING)))
        self._members(value, {key: each for key, each in wanted.fields.items() if key in value}, match, path)

    def _members(self, value: Any, wanted: Mapping[Any, Schema], match: Match, path: Path) -> None:
        for key in sorted(wanted, key=lambda key: binding_order(wanted[key])):
            self._form(value[key], wanted[key], match, (*path, key))
        for key, want in wanted.items() if self._deep else ():
            if want.validators or (isinstance(want, Array) and want.index):
                self._values(value[key], want, match, (*path, key))

    def _tuple(self, value: tuple[object, ...], wanted: Tuple, match: Match, path: Path) -> None:
        items = dict(enumerate(wanted.spread(len(value)) or ()))
        start, times = wanted.repeated, len(value) - len(wanted.items) + 1
        repeated = {} if start is None else {at: items.pop(at) for at in range(start, start + times)}
        self._members(value, items, match, path)
        for at, item in repeated.items():
            self.check(value[at], item, match.nested(), (*path, at))

    def _union(self, value: object, wanted: Union, match: Match, path: Path) -> None:
        near: list[Mismatch] = []
        for member in wanted.members:
            trial = match.trial()
            try:
                self.check(value, member, trial, path)
            except Mismatch as mismatch:
                of_its_class = isinstance(value, admitted_classes(member)) and not isinstance(
                    member, Constant
                )
                if of_its_class or mismatch.headline == _REFUSED:
                    near.append(mismatch)
            else:
                return match.adopt(trial)
        raise near[0] if len(near) == 1 else _other_type(value, wanted, path)

    def _contents(self, value: object, wanted: Instance, match: Match, path: Path) -> None:
        hint = get_args(wanted.hint)[0] if get_origin(wanted.hint) is Annotated else wanted.hint
        if is_standard(wanted.cls) and wanted.args:
            # beartype looks at one element of a container, so containers are walked here.
            args = (Tuple(wanted.args),) if wanted.cls.handle is ItemsView else wanted.args
            self._elements(value, args, match, path)
        elif wanted.cls.structural or not isinstance(hint, type | None):
            _check_with_beartype(value, hint, wanted, match, path)
            if get_origin(hint) is Callable and get_args(hint) not in ((), (..., Any)):
                _unverified(match, path, "only a call would show what it takes and gives")
        if not is_standard(wanted.cls):
            self._attributes(value, wanted, match, path)

    def _elements(self, value: object, args: tuple[Schema, ...], match: Match, path: Path) -> None:
        if isinstance(value, Mapping):
            for key, each in value.items():
                self.check(key, args[0], match.nested(), (*path, f"key {quoted(key)}"))
                self.check(each, (*args, ANYTHING)[1], match.nested(), (*path, key))
        elif isinstance(value, Collection):
            for position, each in enumerate(value):
                self.check(each, args[0], match.nested(), (*path, position))
        elif args[0] != ANYTHING:
            _unverified(match, path, "reading its elements would use them up")

    def _attributes(self, value: object, wanted: Instance, match: Match, path: Path) -> None:
        declared = wanted.cls.handle or type(value)
        fields = {**fields_of(declared).fields, **fields_of(type(value)).fields}
        names = [each.__name__ for each in getattr(declared, "__parameters__", ())]
        values, elements = dict(zip(names, wanted.args, strict=False)), elements_of(declared)
        if elements:
            self._elements(value, tuple(bind_variables(each, values) for each in elements), match, path)
        if wanted.args:
            generic = fields_of(declared).fields
            bound = {key: bind_variables(each, values) for key, each in generic.items()}
            if (
                bound == generic
                and not (elements and values)
                and any(each != ANYTHING for each in wanted.args)
            ):
                _unverified(match, path, f"no attribute of {wanted.cls.short_name} shows its type arguments")
            fields |= bound
        visit = (id(value), wanted.args)
        if not fields or visit in self._visited:
            return
        if len(path) >= MAX_NESTING:
            _unverified(match, path[:1], f"its objects nest more than {MAX_NESTING} deep")
            return
        held = {key: each for key in fields if (each := getattr(value, key, _ABSENT)) is not _ABSENT}
        # `size: int = None` is a common way to write an optional attribute.
        present = [
            key for key in held if not (held[key] is None and getattr(type(value), key, _ABSENT) is None)
        ]
        self._visited[visit] = value
        try:
            # The axis names in a class are its own, as those of a stage are.
            scope = Match(unverified=match.unverified)
            self._members(held, {key: fields[key] for key in present}, scope, path)
        except Mismatch:
            del self._visited[visit]
            raise


def _unverified(match: Match, path: Path, reason: str) -> None:
    match.unverified.append(_cannot_be_checked(path, reason))


def _cannot_be_checked(path: Path, reason: str) -> str:
    place = tuple(... if isinstance(key, int) else key for key in path)
    return f"{show_path(place)} cannot be checked: {reason}"


def _other_type(value: object, wanted: Schema, path: Path) -> Mismatch:
    found = observe(value)
    if isinstance(found, Instance) and isinstance(value, str | int) and len(str(value)) < 40:
        found = Constant(value, found) if isinstance(wanted, Constant | Union) else found
    return differs("type", "the type does not fit", path, found, wanted, namesakes(found, wanted))


def _check_with_beartype(value: object, hint: Any, wanted: Schema, match: Match, path: Path) -> None:
    from beartype import BeartypeConf, door, roar
    from jaxtyping import jaxtyped

    try:
        with jaxtyped("context"):
            door.die_if_unbearable(value, hint, conf=BeartypeConf(is_pep484_tower=True, is_color=False))
    except roar.BeartypeDoorHintViolation as violation:
        reason = "beartype: " + str(violation).removeprefix("Die_if_unbearable() ")
        raise differs("type", _REFUSED, path, observe(value), wanted, reason) from None
    except roar.BeartypeException:
        # A protocol that is not runtime-checkable, for one.
        _unverified(match, path, f"{show(wanted)} has no test at run time")
