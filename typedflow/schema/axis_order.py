"""Whether the axes of a grid and of time stand where a consumer has them."""

from collections.abc import Sequence

from typedflow.schema.axes import TIME_NAMES, Axis, Shape
from typedflow.schema.wording import quoted

_Pairs = Sequence[tuple[Axis, Axis]]


def misplaced(aligned: Sequence[tuple[Shape | None, Axis]]) -> str:
    """What a consumer has in another place than it comes in, in words; empty if there is nothing."""
    pairs = [(have, want) for axes, want in aligned for have in axes or ()]
    if name := _moved_name(pairs):
        return f"The axis {quoted(name)}"
    return "The width" if _has_moved_width(pairs) else ""


def _meaning(axis: Axis) -> str:
    """One word for the ways to write an axis: "x", "X" and "nx" are alike, and so are the names of time."""
    name = (axis.name or axis.label).lower()
    name = name[1:] if name in ("nx", "ny", "nz", "nt") else name
    return "time" if name in (*TIME_NAMES, "steps") else name


def _moved_name(pairs: _Pairs) -> str:
    for _, want in pairs:
        name = want.name or want.label
        kept = [have for have, _ in pairs if have.name and (have.keeps_name or want.keeps_name)]
        meant = [have for have in kept if have.name == name]
        meant = meant or [have for have in kept if _meaning(have) == _meaning(want)]
        # A name that stands twice asks for equal sizes.
        places = [have for have, other in pairs if (other.name or other.label) == name]
        if name and meant and not want.variadic and not any(have in meant for have in places):
            return name
    return ""


def _has_moved_width(pairs: _Pairs) -> bool:
    """Whether the width is wanted at the other end of a grid, as with "batch 3 x y" into "b h w 3"."""
    widths = {have.size for have, want in pairs if not have.name and have.size and want.size is None}
    is_pinned = any(have.keeps_name and have.name == want.name for have, want in pairs)
    grid = [(have, want) for have, want in pairs if have.keeps_name]
    if not grid or is_pinned:
        return False
    have, want = grid[-1] if pairs[-1] == grid[-1] else grid[0]
    if _meaning(want) in ("channel", "channels") and not have.is_time:
        return bool(widths)
    is_alone = all(other.size is None for each, other in grid if each is not have)
    # "b n 1 w" may well mean one time step.
    may_be_meant = have.size == want.size and (have.is_time or len(grid) == 1)
    return is_alone and not may_be_meant and not want.name and want.size in widths
