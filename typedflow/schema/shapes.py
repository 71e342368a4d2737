"""The fit rule for arrays: dtypes, and the binding of a consumer's axis names to the axes that arrive."""

from dataclasses import dataclass, field
from itertools import zip_longest

from typedflow.schema import dtypes, messages
from typedflow.schema.axes import Axis, Origin, Shape, extent_of, fixed
from typedflow.schema.axis_order import misplaced
from typedflow.schema.formulas import evaluate, expand, same_size, terms_of
from typedflow.schema.marks import Unit
from typedflow.schema.messages import Binding, Path, differs, show, show_path
from typedflow.schema.nodes import Array, Schema


@dataclass
class Match:
    """What fitting has found out so far: the names bound, and what could not be verified."""

    axes: dict[str, Binding] = field(default_factory=dict)
    variables: dict[str, Schema] = field(default_factory=dict)
    unverified: list[str] = field(default_factory=list)

    def nested(self) -> "Match":
        """For an element of a container, which binds for itself what is not bound outside."""
        return Match(dict(self.axes), self.variables, self.unverified)

    def trial(self) -> "Match":
        return Match(dict(self.axes), dict(self.variables), list(self.unverified))

    def adopt(self, trial: "Match") -> None:
        self.axes.update(trial.axes)
        self.variables.update(trial.variables)
        self.unverified[:] = trial.unverified

    def sizes(self) -> dict[str, int]:
        return {
            name: bound.axes[0].size
            for name, bound in self.axes.items()
            if len(bound.axes) == 1 and bound.axes[0].size is not None
        }

    def name_for(self, axis: Axis) -> str:
        """The name that an axis binds. Labels that differ in size, as in `dim=2` and `dim=3`, are two."""
        bound = self.axes.get(axis.name)
        clash = bound and None not in (bound.wanted.size, axis.size) and bound.wanted.size != axis.size
        return f"{axis.name}={axis.size}" if clash else axis.name

    def may_differ(self, path: Path, produced: Schema, wanted: Schema) -> None:
        self.unverified.append(f"{show_path(path)} is {show(produced)}, which may not be {show(wanted)}")


def same_axis(first: Axis, second: Axis) -> bool | None:
    """Whether two produced axes are one; None if that cannot be known."""
    sized = first.size is not None and second.size is not None
    if sized and first.size != second.size:
        return None if first.broadcast or second.broadcast else False
    if first.name and first.identity == second.identity:
        return True
    # Time steps are no point set: a history and a horizon of one length may share a name.
    if first.is_time and second.is_time:
        return sized or None
    computed = first.is_formula or second.is_formula
    if computed and (same := same_size(terms_of(first), terms_of(second))) is not None:
        return same
    origins = (first.origin, second.origin)
    if Origin.LOOSE in origins or (Origin.BATCHED in origins and first.maker != second.maker):
        return sized or None
    if first.name and second.name:
        return False
    if first.name or second.name:
        unnamed = second if first.name else first
        return False if Origin.DRAWN in origins and unnamed.size is not None else None
    return sized or None


def match_array(produced: Array, wanted: Array, path: Path, match: Match) -> None:
    known = True
    require_meaning(produced, wanted, path)
    if wanted.dtypes is not None:
        if (within := dtypes.within(produced.dtypes, wanted.dtypes)) is False:
            raise differs("dtype", "the dtype does not fit", path, produced, wanted)
        known = bool(within)
    if wanted.shape is not None:
        if produced.shape is None:
            known &= len(wanted.shape) == 1 and wanted.shape[0].variadic and not wanted.shape[0].name
        else:
            pairs = _aligned(produced, wanted, path)
            for axes, want in pairs:
                known &= axes is not None and _match_axis(Binding(axes, path, produced, want), wanted, match)
            known &= not _is_permuted(pairs)
    # A kind only tells stages how to move the values, so nobody has to prove one.
    if produced.kind and wanted.kind and produced.kind != wanted.kind:
        raise messages.differs("type", "the kinds differ", path, produced, wanted)
    if wanted.marks:
        known &= _match_marks(produced, wanted, path)
    if not known:
        match.may_differ(path, produced, wanted)
    if any(axis.extent == "whole" for axis in wanted.shape or ()):
        _match_extents(produced, wanted, path, match)


def require_meaning(produced: Array, wanted: Array, path: Path) -> None:
    """Refuse what the values of two arrays cannot show: axes in another order, and a delta for a state."""
    have, want = produced.shape, wanted.shape
    has_names = have and want and any(axis.keeps_name for axis in (*have, *want))
    if has_names and (moved := misplaced(_aligned(produced, wanted, path))):
        raise messages.other_layout(produced, wanted, path, moved)
    if {produced.is_delta, wanted.is_delta} == {True, False}:
        raise messages.other_form(produced, wanted, path)


def _match_extents(produced: Array, wanted: Array, path: Path, match: Match) -> None:
    pairs = [] if produced.shape is None else _aligned(produced, wanted, path)
    found = [axis for axes, want in pairs if want.extent == "whole" for axis in axes or ()]
    # Where a variadic axis hides which of the axes is meant, it is that one.
    extent = extent_of(found or [axis for axis in produced.shape or () if axis.variadic])
    if extent == "drawn":
        raise messages.drawn_rows(produced, path)
    if extent is None:
        match.unverified.append(f"nothing declares that {show_path(path)} has all rows of its point set")


def _match_marks(produced: Array, wanted: Array, path: Path) -> bool:
    """Raise if the marks clash, and say whether they are certain to fit."""
    have, want = produced.unit, wanted.unit
    if have and want and have != want and not (type(have) is type(want) and Unit() in (have, want)):
        raise messages.other_unit(produced, wanted, path)
    if produced.columns and wanted.columns and produced.columns != wanted.columns:
        raise messages.other_columns(produced, wanted, path)
    unit_fits = want in (None, have) or (want == Unit() and have is not None)
    return (
        unit_fits
        and wanted.is_delta in (None, produced.is_delta)
        and wanted.columns in (None, produced.columns)
    )


def _is_permuted(pairs: list[tuple[Shape | None, Axis]]) -> bool:
    """Whether a name stands in another place than the producer's, as in "h w 3" into "c h w"."""
    names = [(axes[0].name, want.name) for axes, want in pairs if axes and not want.variadic]
    moved = {have for have, want in names if have and have != want}
    return any(want in moved for have, want in names if have != want)


def _aligned(produced: Array, wanted: Array, path: Path) -> list[tuple[Shape | None, Axis]]:
    """Each wanted axis with the produced axes in its place; None where a variadic axis hides them."""
    have, want = produced.shape or (), wanted.shape or ()
    have_star, want_star = _variadic_at(have), _variadic_at(want)
    least_had, least_wanted = len(have) - (have_star is not None), len(want) - (want_star is not None)
    if (have_star is None and least_had < least_wanted) or (want_star is None and least_had > least_wanted):
        raise differs("shape", "the number of axes differs", path, produced, wanted)
    if have_star is None and want_star is None:
        return [((axis,), each) for axis, each in zip(have, want, strict=True)]
    front = min(star for star in (have_star, want_star) if star is not None)
    stars = ((have, have_star), (want, want_star))
    back = min(len(shape) - star - 1 for shape, star in stars if star is not None)
    middle, wanted_middle = have[front : len(have) - back], want[front : len(want) - back]
    swallowed = len(wanted_middle) == 1 and wanted_middle[0].variadic
    before, after = ([((have[i],), want[i]) for i in part] for part in (range(front), range(-back, 0)))
    return [*before, (middle, wanted_middle[0]) if swallowed else (None, Axis()), *after]


def _variadic_at(shape: Shape) -> int | None:
    return next((position for position, axis in enumerate(shape) if axis.variadic), None)


def _match_axis(found: Binding, wanted: Array, match: Match) -> bool:
    """Bind or compare one wanted axis, and say whether it is certain to fit."""
    known, want = True, found.wanted
    if not want.variadic:
        axis = found.axes[0]
        if want.broadcast and axis.size == 1:
            return True
        size = evaluate(want.name, match.sizes()) if want.is_formula else want.size
        if size is not None:
            if axis.size not in (None, size) and not (axis.broadcast and size == 1):
                raise differs("shape", "the shape does not fit", found.path, found.array, wanted)
            known = axis.size == size and (want.broadcast or not axis.broadcast)
        elif want.is_formula:
            same = same_size(terms_of(axis), expand(want.name, lambda name: match.axes[name].axes))
            if same is False and not want.broadcast:
                raise differs("shape", "the shape does not fit", found.path, found.array, wanted)
            known = same or (axis.name == want.name and axis.origin is Origin.DECLARED)
    if not want.name or want.is_formula:
        return known
    name = match.name_for(want)
    earlier = match.axes.setdefault(name, found)
    if earlier is found:
        return known
    same = _same_axes(earlier, found)
    if (
        same is False
        and earlier.path == found.path
        and all(each.keeps_name for each in (*earlier.axes, *found.axes))
    ):
        # One name for two axes of a grid asks only for a square.
        sizes = {each.size for each in (*earlier.axes, *found.axes)}
        same = None if None in sizes else len(sizes) == 1
    if same is False:
        raise messages.apart(earlier, found)
    if earlier.wanted.broadcast and want.variadic and same:
        match.axes[name] = found._replace(axes=_broadcast(earlier.axes, found.axes))
    return known and bool(same)


def _broadcast(first: Shape, second: Shape) -> Shape:
    pairs = zip_longest(reversed(first), reversed(second), fillvalue=fixed(1))
    return tuple(reversed([other if one.size == 1 else one for one, other in pairs]))


def _same_axes(earlier: Binding, found: Binding) -> bool | None:
    first, second, before, want = earlier.axes, found.axes, earlier.wanted, found.wanted
    if _variadic_at(first) != _variadic_at(second):
        return None
    if len(first) != len(second):
        if _variadic_at(first) is not None:
            return None
        if not (want.broadcast if len(second) < len(first) else before.broadcast):
            return False
    verdict: bool | None = True
    for one, other in zip(reversed(first), reversed(second), strict=False):
        if (before.broadcast and one.size == 1) or (want.broadcast and other.size == 1):
            continue
        same = same_axis(one, other)
        if same is False:
            return False
        if (
            same is None
            or (one.broadcast and not before.broadcast)
            or (other.broadcast and not want.broadcast)
        ):
            verdict = None
    return verdict
