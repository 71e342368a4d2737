"""The one rule that decides whether a produced schema fits a wanted one."""

from dataclasses import dataclass
from typing import Literal

from typedflow.schema import messages, nodes
from typedflow.schema.axes import padded_rows
from typedflow.schema.indices import require_live
from typedflow.schema.messages import Binding, Mismatch, Path, show_path
from typedflow.schema.nodes import (
    Anything,
    Array,
    Class,
    Constant,
    Instance,
    Record,
    Schema,
    Tuple,
    Union,
    Unknown,
    Variable,
)
from typedflow.schema.shapes import Match, match_array, same_axis

_PROMOTIONS = {"builtins.float": {"builtins.int"}, "builtins.complex": {"builtins.int", "builtins.float"}}


@dataclass(frozen=True)
class Verdict:
    mismatch: Mismatch | None
    unverified: tuple[str, ...]

    @property
    def outcome(self) -> Literal["fits", "mismatch", "unknown"]:
        return "mismatch" if self.mismatch else "unknown" if self.unverified else "fits"


def fit(produced: Schema, wanted: Schema) -> Verdict:
    match = Match()
    try:
        require(produced, wanted, match)
    except Mismatch as mismatch:
        return Verdict(mismatch, ())
    return Verdict(None, tuple(match.unverified))


def require(produced: Schema, wanted: Schema, match: Match, path: Path = ()) -> None:
    """Raise `Mismatch` if `produced` does not fit; else `match` has the bindings and the unverified."""
    match produced, wanted:
        case _, Anything() | Instance(cls=Class(name=nodes.OBJECT)):
            pass
        case _, Variable():
            require(produced, wanted.bound, match, path)
            match.variables[wanted.name] = nodes.union([match.variables.get(wanted.name, produced), produced])
        case (Unknown(reason=reason), _) | (_, Unknown(reason=reason)):
            match.unverified.append(f"{show_path(path)} cannot be checked: {reason}")
        case Anything(), _:
            match.may_differ(path, produced, wanted)
        case Variable(), _:
            require(produced.bound, wanted, match, path)
        case Union(), _:
            _require_each(produced, wanted, match, path)
        case _, Union():
            _require_any(produced, wanted, match, path)
        case Record(), Record():
            _require_record(produced, wanted, match, path)
        case Record(ports=True), _:
            raise messages.several_streams(produced, wanted, path)
        case Array(), Array():
            if _require_class(produced.cls, wanted.cls, produced, wanted, match, path):
                match_array(produced, wanted, path, match)
        case Tuple(), Tuple():
            _require_tuple(produced, wanted, match, path)
        case Constant(), Constant() if produced == wanted:
            pass
        case Constant(), Instance():
            require(produced.fallback, wanted, match, path)
        case Record() | Tuple() | Array() | Instance(), Instance():
            _require_instance(produced, wanted, match, path)
        case Instance(), _ if _may_be(produced, wanted):
            match.may_differ(path, produced, wanted)
        case _:
            raise messages.other_type(produced, wanted, path)


def derives(produced: Class, wanted: Class) -> bool | None:
    """Whether one class is a subclass of another; None for a protocol that only its members can decide."""
    if produced == nodes.SOME_ARRAY and wanted.name in nodes.ARRAYS:
        return None
    names = produced.lineage | {produced.name}
    if names & _PROMOTIONS.get(wanted.name, set()):
        return True
    if produced.handle is not None and wanted.handle is not None:
        try:
            return issubclass(produced.handle, wanted.handle)
        except TypeError:
            pass
    return wanted.name in names or (None if wanted.structural else False)


def _require_tuple(produced: Tuple, wanted: Tuple, match: Match, path: Path) -> None:
    length = len(produced.items)
    # Past the wanted items, a longer tuple only meets the same pairs again.
    lengths = [length] if produced.repeated is None else range(length - 1, length + len(wanted.items) + 1)
    pairs = [
        (produced.spread(each) or (), want) for each in lengths if (want := wanted.spread(each)) is not None
    ]
    if not pairs:
        raise messages.other_type(produced, wanted, path)
    if len(pairs) < len(lengths):
        match.may_differ(path, produced, wanted)
    for have, want in pairs:
        first = wanted.repeated or 0
        many = (
            range(0) if wanted.repeated is None else range(first, first + len(want) - len(wanted.items) + 1)
        )
        once: dict[object, Schema] = {at: each for at, each in enumerate(want) if at not in many}
        _require_members(dict(enumerate(have)), once, match, path)
        for at in many:
            require(have[at], want[at], match.nested(), (*path, at))


def _require_class(
    have: Class, want: Class, produced: Schema, wanted: Schema, match: Match, path: Path
) -> bool:
    verdict = derives(have, want)
    if verdict is False:
        raise messages.other_type(produced, wanted, path)
    if verdict is None:
        match.may_differ(path, produced, wanted)
    return bool(verdict)


def _require_instance(
    produced: Record | Tuple | Array | Instance, wanted: Instance, match: Match, path: Path
) -> None:
    args: tuple[Schema, ...] = ()
    match produced:
        case Record():
            require_live(produced, produced.fields)
            values = [produced.fields[key] for key in sorted(produced.fields)] + [Anything()] * produced.open
            cls, args = nodes.DICT, (Instance(nodes.STR), nodes.union(values))
        case Tuple():
            cls, args = nodes.TUPLE, (nodes.union(produced.items),)
        case Array():
            cls = produced.cls
        case Instance():
            cls, args = produced.cls, produced.args
    if not _require_class(cls, wanted.cls, produced, wanted, match, path):
        return
    # The standard containers pass their arguments to their bases in order; other classes may not.
    if cls != wanted.cls and not (is_standard(cls) and is_standard(wanted.cls)):
        args = ()
    for position, want in enumerate(wanted.args):
        require(args[position] if position < len(args) else Anything(), want, match.nested(), (*path, ...))


def is_standard(cls: Class) -> bool:
    return cls.name.startswith(("builtins.", "collections."))


def _may_be(produced: Instance, wanted: Schema) -> bool:
    """Whether `produced` merely says less than `wanted`, as `dict[str, Any]` does of a record."""
    match wanted:
        case Record():
            return bool(derives(produced.cls, nodes.MAPPING))
        case Tuple():
            return bool(derives(produced.cls, nodes.TUPLE))
        case Array():
            return derives(produced.cls, wanted.cls) is not False
    return False


def _require_each(produced: Union, wanted: Schema, match: Match, path: Path) -> None:
    trials = [Match(dict(match.axes), match.variables, match.unverified) for _ in produced.members]
    for member, trial in zip(produced.members, trials, strict=True):
        try:
            require(member, wanted, trial, path)
        except Mismatch as mismatch:
            if mismatch.code != "typedflow-type" or any(len(at) > len(path) for at, _ in mismatch.found):
                raise
            raise messages.unfit_case(member, produced, wanted, path) from None
    for name, bound in trials[0].axes.items() if trials else ():
        if all(name in trial.axes and trial.axes[name].axes == bound.axes for trial in trials):
            match.axes[name] = bound


def _require_any(produced: Schema, wanted: Union, match: Match, path: Path) -> None:
    fitting: list[Match] = []
    near: list[Mismatch] = []
    for member in wanted.members:
        trial = match.trial()
        try:
            require(produced, member, trial, path)
            fitting.append(trial)
        except Mismatch as mismatch:
            near += [mismatch] * (mismatch.code != "typedflow-type")
    if not fitting:
        raise near[0] if len(near) == 1 else messages.other_type(produced, wanted, path)
    match.adopt(min(fitting, key=lambda trial: len(trial.unverified)))


def _require_record(produced: Record, wanted: Record, match: Match, path: Path) -> None:
    if produced.ports and not wanted.open and (extra := produced.fields.keys() - wanted.fields.keys()):
        raise messages.unused_stream(min(extra), wanted)
    present: dict[object, Schema] = {}
    # The order is fixed, so that the same key is blamed wherever the records come from.
    for key in sorted(wanted.fields):
        needed = key not in wanted.optional
        if key in produced.fields:
            if needed and key in produced.optional:
                raise messages.optional_key(path, key)
            present[key] = wanted.fields[key]
        elif needed and produced.open and key not in produced.gone:
            match.unverified.append(f"nothing declares the key {show_path((*path, key))}")
        elif needed:
            raise messages.missing_key(path, key, produced)
    require_live(produced, wanted.fields)
    _require_members(dict(produced.fields.items()), present, match, path)


def binding_order(wanted: Schema) -> int:
    """Plain arrays bind names first; formulas and containers then start from what they bound."""
    if isinstance(wanted, Array):
        return 1 if any(axis.is_formula for axis in wanted.shape or ()) else 0
    return 2 if isinstance(wanted, Instance) else 1


def _require_members(
    produced: dict[object, Schema], wanted: dict[object, Schema], match: Match, path: Path
) -> None:
    for key in sorted(wanted, key=lambda key: binding_order(wanted[key])):
        require(produced[key], wanted[key], match, (*path, key))
    for key, want in wanted.items():
        have = produced[key]
        if isinstance(want, Array) and want.index and isinstance(have, Array):
            _require_index(have, want.index.axis.name, match, (*path, key))


def _require_index(produced: Array, name: str, match: Match, path: Path) -> None:
    if produced.index is None:
        match.unverified.append(f"nothing declares which rows {show_path(path)} points to")
        return
    axis = produced.index.axis
    bound = match.axes.setdefault(name, Binding((axis,), path, produced))
    same = same_axis(axis, bound.axes[0]) if len(bound.axes) == 1 else None
    # Padding comes last, and so moves no row.
    if not same and [each.identity for each in bound.axes] == [padded_rows(axis).identity]:
        return
    if same is None:
        match.unverified.append(f"{show_path(path)} may not point to the rows of {show_path(bound.path)}")
    elif not same:
        raise messages.other_rows(Binding((axis,), path, produced), bound, produced.index.key)
