"""A stage's path as its generator sees it, which no stage that comes later can change.

The name of an unnamed chain follows from its last stage, so it is in no path: the chain's stages are numbered
among the members of the composite around it. A list, a DAG or a named chain is in no path either if it is the
outermost stage, or begins the outermost chain. `tests/core/test_seed_paths.py` holds this table.

    pipeline                                 seed paths of the stages `Roll`
    Roll                                     Roll
    A >> Roll >> Roll                        Roll, Roll_2
    List[A >> Roll, Roll]                    Roll, Roll_2
    List[Roll] >> Roll                       Roll, Roll_2
    A >> List[Roll]                          List/Roll
    When(Roll) >> Roll                       When/Roll, Roll
    Caller(Roll) >> Roll                     Caller/Roll, Roll
    Caller(Roll >> Roll)                     Caller/Roll, Caller/Roll/>> Roll_2
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from typedflow.core.runtime.call import Frame, Node, Runnable, leading_stage
from typedflow.schema.composites import numbered
from typedflow.schema.conditional import Conditional

# The names that lead down to a stage, through the unnamed chains around it.
_Route: TypeAlias = tuple[str | None, ...]

_REMEMBERED_PATHS = 256


class _Part(NamedTuple):
    name: str
    # The frames whose ordinals tell the calls of this stage apart.
    counted: list[int]


def seed_path(frames: Sequence[Frame]) -> list[object]:
    """Names and ordinals in turn, for the stage at work."""
    if len(frames) == 1:
        return [frames[0][0].name, 0]
    nodes = tuple([node.original for node, _, _ in frames])
    known = nodes[0].seed_paths
    if (parts := known.get(nodes)) is None:
        if len(known) >= _REMEMBERED_PATHS:
            known.clear()
        parts = known[nodes] = list(_parts(nodes))
    path: list[object] = []
    for name, counted in parts:
        path += (
            name,
            frames[counted[0]][2] if len(counted) == 1 else _joined([frames[at][2] for at in counted]),
        )
    return path


def _joined(ordinals: list[int]) -> object:
    while ordinals and not ordinals[-1]:
        ordinals.pop()
    return tuple(ordinals) if len(ordinals) > 1 else sum(ordinals)


def _parts(nodes: Sequence[Node]) -> Iterator[_Part]:
    """Each stage at work is at `end`, inside the unnamed chains from `start` on."""
    start = 0
    for end, node in enumerate(nodes):
        if node.stage._is_unnamed_chain:
            continue
        if start == 0:
            yield from _outermost(nodes, end)
        elif nodes[start].alias is None:
            yield from _called(nodes, start, end)
        else:
            yield _member(nodes, start, end)
        start = end + 1


def _outermost(nodes: Sequence[Node], end: int) -> Iterator[_Part]:
    """The pipeline itself, or a stage of the unnamed chain that it is."""
    first, counted = leading_stage(nodes[0].stage), _not_first(nodes, 0, end)
    inside = {} if isinstance(first._contract, Conditional) else _member_names(first)
    if inside and not counted and end < len(nodes) - 1:
        return
    # The members of the first stage have taken their numbers already.
    names = _numbered(_unchained(nodes[0].stage), taken=[*inside.values()])
    yield _Part(names[_route(nodes, 1, end)], counted)


def _called(nodes: Sequence[Node], start: int, end: int) -> Iterator[_Part]:
    """What a stage calls from its own code. A chain goes by the name of its first stage."""
    called = nodes[start].stage
    yield _Part(leading_stage(called).name, [start])
    if counted := _not_first(nodes, start, end):
        # The mark tells a later stage from a member or a callee of the first.
        yield _Part(f">> {_numbered(_unchained(called))[_route(nodes, start + 1, end)]}", counted)


def _member(nodes: Sequence[Node], start: int, end: int) -> _Part:
    name = _member_names(nodes[start - 1].stage).get(_route(nodes, start, end), nodes[end].name)
    return _Part(name, [start, *_not_first(nodes, start, end)])


def _route(nodes: Sequence[Node], start: int, end: int) -> _Route:
    return tuple(node.alias for node in nodes[start : end + 1])


def _not_first(nodes: Sequence[Node], start: int, end: int) -> list[int]:
    """The first stage of a chain runs once, so only the others need an ordinal."""
    places = range(start + 1, end + 1)
    return [at for at in places if nodes[at].alias != next(iter(nodes[at - 1].stage._children_by_name()))]


def _member_names(composite: Runnable) -> dict[_Route, str]:
    return _numbered(_members(composite))


def _members(composite: Runnable) -> dict[_Route, str]:
    children = composite._children_by_name().items()
    return {(alias, *route): name for alias, child in children for route, name in _unchained(child).items()}


def _unchained(stage: Runnable) -> dict[_Route, str]:
    return _members(stage) if stage._is_unnamed_chain else {(): stage.name}


def _numbered(names: dict[_Route, str], taken: Sequence[str] = ()) -> dict[_Route, str]:
    return dict(zip(names, numbered([*taken, *names.values()])[len(taken) :], strict=True))
