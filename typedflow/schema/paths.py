"""The path of a stage, and its shorter forms for messages."""

from collections.abc import Iterable
from typing import NamedTuple


class Level(NamedTuple):
    """One of the stages on a path."""

    name: str
    # Such a chain is named after its stages, so its name would blame stages that are not at fault.
    is_unnamed_chain: bool = False


class _StagePath(str):
    """The names joined by slashes. It keeps its levels, as a given name may look like an automatic one."""

    levels: tuple[Level, ...]


def path_of(levels: Iterable[Level]) -> str:
    levels = tuple(levels)
    path = _StagePath("/".join(level.name for level in levels))
    path.levels = levels
    return path


def levels_of(path: str) -> tuple[Level, ...]:
    if isinstance(path, _StagePath):
        return path.levels
    return (Level(path),) if path else ()


def stage_at(path: str) -> str:
    """The path without the unnamed chains around its stage."""
    levels = levels_of(path)
    named = [level for level in levels[:-1] if not level.is_unnamed_chain]
    return "/".join(level.name for level in (*named, *levels[-1:]))


def place_at(path: str) -> str:
    """`stage_at`, followed by those unnamed chains, which tell two stages of one name apart."""
    chains = [level.name for level in levels_of(path)[:-1] if level.is_unnamed_chain]
    return f"{stage_at(path)} (in {', '.join(chains)})" if chains else str(path)
