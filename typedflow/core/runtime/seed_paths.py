"""A stage's path as its generator sees it, which no stage that comes later can change.

It differs from the path in messages where `>>` has made a chain, whose name follows from its last stage.
The stages of such a chain count as members of the composite around it, and are numbered among those. If the
chain is the outermost stage, its first stage takes that place, as it would without the stages after it.
"""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from typedflow.core.runtime.call import Frame, Node, Runnable, leading_stage
from typedflow.schema.composites import numbered

# The names from a composite down to one of its members, through the chains between them.
_Route: TypeAlias = tuple[str, ...]
# A name, and the frames whose ordinals tell its calls apart.
_Part: TypeAlias = tuple[str, list[int]]

_REMEMBERED_PATHS = 256


def seed_path(frames: Sequence[Frame]) -> list[object]:
    """Names and ordinals in turn, for the stage at work."""
    if len(frames) == 1:
        return [frames[0][0].name, 0]
    nodes = tuple([node.original for node, _, _ in frames])
    known = nodes[0].seed_paths
    if (parts := known.get(nodes)) is None:
        if len(known) >= _REMEMBERED_PATHS:
            known.clear()
        parts = known[nodes] = _parts(nodes)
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


def _parts(nodes: Sequence[Node]) -> list[_Part]:
    parts: list[_Part] = []
    names, route, counted, is_outermost = _names_in(nodes[0].stage, True), _Route(), list[int](), True
    for at, node in enumerate(nodes[1:], 1):
        stage, parent = node.stage, nodes[at - 1].stage
        if node.alias is None:
            name = leading_stage(stage).name
            # An outermost stage is left out, unless a later stage would then share its callee's numbers.
            if route and (not is_outermost or name in names.values()):
                parts.append((names.get(route, route[-1]), counted))
            parts.append((name, [at]))
            names, route, counted, is_outermost = _names_in(stage), (), [], False
            if stage._is_unnamed_chain:
                # The part above stands for its first stage already.
                names = {
                    way: f">> {each}" if place else "" for place, (way, each) in enumerate(names.items())
                }
            continue
        is_first = parent._is_unnamed_chain and node.alias == next(iter(parent._children_by_name()))
        route, is_outermost = (*route, node.alias), is_outermost and is_first
        counted += [] if is_first else [at]
        if not (stage._is_unnamed_chain or is_outermost) or at == len(nodes) - 1:
            parts += [(name, counted)] if (name := names.get(route, node.alias)) else []
            names, route, counted = _names_in(stage), (), []
    return parts


def _names_in(composite: Runnable, is_outermost: bool = False) -> dict[_Route, str]:
    members = dict(_members(composite, is_outermost))
    return dict(zip(members, numbered(members.values()), strict=True))


def _members(composite: Runnable, is_outermost: bool) -> Iterator[tuple[_Route, str]]:
    for at, (alias, child) in enumerate(composite._children_by_name().items()):
        leads = is_outermost and composite._is_unnamed_chain and not at
        if leads or child._is_unnamed_chain:
            yield from (((alias, *route), name) for route, name in _members(child, leads))
        if not child._is_unnamed_chain:
            yield (alias,), child.name
