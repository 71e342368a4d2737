"""The fit rule for arrays: dtypes, and the binding of a consumer's axis names to the axes that arrive."""

from dataclasses import dataclass, field

from typedflow.schema.axes import Axis, Origin, Shape, evaluate
from typedflow.schema.messages import Binding, Path, apart, differs, show, show_path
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

    def may_differ(self, path: Path, produced: Schema, wanted: Schema) -> None:
        self.unverified.append(f"{show_path(path)} is {show(produced)}, which may not be {show(wanted)}")


def same_axis(first: Axis, second: Axis) -> bool | None:
    """Whether two produced axes are one; None if that cannot be known."""
    if first.name and first.identity == second.identity:
        return True
    sized = first.size is not None and second.size is not None
    if sized and first.size != second.size:
        return None if first.broadcast or second.broadcast else False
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
    if wanted.dtypes is not None:
        if produced.dtypes is None:
            known = False
        elif not produced.dtypes <= wanted.dtypes:
            raise differs("dtype", "the dtype does not fit", path, produced, wanted)
    if wanted.shape is not None:
        if produced.shape is None:
            known &= len(wanted.shape) == 1 and wanted.shape[0].variadic and not wanted.shape[0].name
        else:
            for axes, want in _aligned(produced, wanted, path):
                known &= axes is not None and _match_axis(Binding(axes, path, produced), want, wanted, match)
    if not known:
        match.may_differ(path, produced, wanted)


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
    pairs: list[tuple[Shape | None, Axis]] = [
        ((have[i],), want[i]) for i in (*range(front), *range(-back, 0))
    ]
    return [*pairs, (middle, wanted_middle[0]) if swallowed else (None, Axis())]


def _variadic_at(shape: Shape) -> int | None:
    return next((position for position, axis in enumerate(shape) if axis.variadic), None)


def _match_axis(found: Binding, want: Axis, wanted: Array, match: Match) -> bool:
    """Bind or compare one wanted axis, and say whether it is certain to fit."""
    known = True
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
            known = axis.name == want.name and axis.origin is Origin.DECLARED
    if not want.name or want.is_formula:
        return known
    earlier = match.axes.get(want.name)
    if earlier is None:
        match.axes[want.name] = found._replace(broadcast=True) if want.broadcast else found
        return known
    same = _same_axes(earlier, found, want)
    if same is False:
        raise apart(earlier, found, want)
    return known and bool(same)


def _same_axes(earlier: Binding, found: Binding, want: Axis) -> bool | None:
    first, second = earlier.axes, found.axes
    if _variadic_at(first) != _variadic_at(second):
        return None
    if len(first) != len(second):
        if _variadic_at(first) is not None:
            return None
        if not (want.broadcast if len(second) < len(first) else earlier.broadcast):
            return False
    verdict: bool | None = True
    for one, other in zip(reversed(first), reversed(second), strict=False):
        if (earlier.broadcast and one.size == 1) or (want.broadcast and other.size == 1):
            continue
        same = same_axis(one, other)
        if same is False:
            return False
        if (
            same is None
            or (one.broadcast and not earlier.broadcast)
            or (other.broadcast and not want.broadcast)
        ):
            verdict = None
    return verdict
