"""The tape: what each stage did to a record's keys, and the one function that plays that backwards."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from typedflow.core.runtime.equality import is_equal
from typedflow.core.stage import Stage, Undo
from typedflow.schema.conditional import Conditional
from typedflow.schema.edges import Edge
from typedflow.schema.errors import CheckError
from typedflow.schema.nodes import ANYTHING, Record
from typedflow.schema.uses import KeyUse
from typedflow.schema.wording import listed, quoted

# Given a key that cannot be undone, its value and the reason, it returns what stands there from then on.
Lose: TypeAlias = Callable[[str, Any, str], Any]

NO_INVERSE = (
    "but has no method `inverse(record)` that undoes that. Add one. If it sorts, crops or filters, make it a "
    "typedflow.Select. If it serves training only, make it an augmentation."
)


class TapeEntry(NamedTuple):
    """One stage that is no composite."""

    stage: Stage[Any, Any]
    edge: Edge
    use: KeyUse
    undo: Undo | None
    changes: tuple[str, ...]
    """The keys whose earlier values it replaces. Without `undo`, those are lost."""
    is_augmentation: bool = False

    @property
    def path(self) -> str:
        return self.edge.path or self.edge.target

    def concerns(self, keys: Collection[str]) -> bool:
        """Whether its inverse has anything to do for these keys."""
        return not self.use.exact or any(key in keys for key in self.use.gives or self.use.reads)

    def name_before(self, key: str) -> str:
        return next((old for old in self.use.drops if self.use.name_after(old) == key), key)

    def loss_of(self, key: str) -> str:
        return f"{self.path} changes {quoted(key)}, {NO_INVERSE}"


def augments(stage: object) -> bool:
    return getattr(stage, "augments", None) is True


def entry_for(stage: Stage[Any, Any], edge: Edge, keys: Collection[str] = ()) -> TapeEntry:
    """The entry of a stage on its edge. `keys` count as there if the edge leaves that open."""
    came = edge.produced if isinstance(edge.produced, Record) else Record({}, open=True)
    use = stage._contract.use(
        came.edited({key: ANYTHING for key in keys if came.open and key not in came.fields})
    )
    has_inverse = type(stage)._undo is not Stage._undo or stage._own_inverse() is not None
    replaced = (*use.changes, *(key for key in use.adds if key in came.fields)) if use.exact else ()
    # What an augmentation did stays, and the values are then those of the augmented item.
    changes = (
        () if augments(stage) and not has_inverse else tuple(key for key in replaced if key not in use.picks)
    )
    return TapeEntry(
        stage, edge, use, partial(stage._undo, edge=edge) if has_inverse else None, changes, augments(stage)
    )


def tape_of(stage: Stage[Any, Any], edge: Edge, keys: Collection[str]) -> Iterator[TapeEntry]:
    """The tape as the contracts tell it, for a record with these keys."""
    contract = stage._contract
    holds = contract.holds if isinstance(contract, Conditional) else True
    if not contract.composite:
        yield entry_for(stage, edge, keys)
    for child, inner in zip(stage._children(), edge.inner, strict=True) if holds is not False else ():
        for entry in tape_of(child, inner, keys):
            is_uncertain = holds is None and entry.undo
            yield entry._replace(undo=partial(_left_as_it_is, entry, edge)) if is_uncertain else entry


def _left_as_it_is(entry: TapeEntry, condition: Edge, record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Undo a stage that may not have run, which is right only if undoing changes none of these values."""
    assert entry.undo is not None
    undone = entry.undo(record)
    if changed := [key for key in record if key not in undone or not is_equal(undone[key], record[key])]:
        raise CheckError(
            f"{condition.path or condition.target} cannot undo {listed(changed)}: whether {entry.stage.name} "
            "ran depends on the item. Give it a bool, or a stage that has nothing to undo."
        )
    return undone


def with_processors_changes(tape: Iterable[TapeEntry]) -> Iterator[TapeEntry]:
    """A `Processor` may have changed any key that it returns, which spoils an earlier inverse."""
    undoable: set[str] = set()
    for entry in tape:
        if entry.undo or entry.is_augmentation or entry.use.exact:
            undoable = {*map(entry.use.name_after, undoable), *(entry.use.changes if entry.undo else ())}
            yield entry
        else:
            yield entry._replace(changes=tuple(undoable.intersection(entry.use.changes)))


def _refuse(key: str, value: object, reason: str) -> None:
    raise CheckError(reason)


def rewind(tape: Sequence[TapeEntry], values: Mapping[str, Any], lose: Lose = _refuse) -> dict[str, Any]:
    """`values` as they were before the tape's stages."""
    for entry in reversed(tape):
        if entry.undo is None:
            values = {
                entry.name_before(key): lose(key, value, entry.loss_of(key))
                if key in entry.changes
                else value
                for key, value in values.items()
            }
        elif entry.concerns(values):
            values = entry.undo(values)
    return dict(values)
