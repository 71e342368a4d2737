"""What a recording shows of each edge: its keys in numbers, what the stage changed, and what stands out."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from typedflow.core.kinds import Collator, Processor
from typedflow.core.runtime.leaves import Key, leaves_of, show_key
from typedflow.core.runtime.nonfinite import Birth
from typedflow.inspection.comparing import same_leaves
from typedflow.inspection.normality import Range, abnormality, normalized_at
from typedflow.inspection.recording import Station
from typedflow.inspection.summaries import KeySummary
from typedflow.pictures.labels import Change
from typedflow.schema.nodes import Array, Schema
from typedflow.schema.wording import counted


class KeyLine(NamedTuple):
    change: Change
    key: Key
    # None for a key that was removed.
    summary: KeySummary | None
    stands_out: bool = False
    # Whether this is the first edge on which the key stands out.
    is_alarm: bool = False


class Ending(NamedTuple):
    """A sentence on how a call has ended, and the path of the stage that it is about."""

    path: str | None
    sentence: str


class Section(NamedTuple):
    """The pipeline's input, or what leaves one stage."""

    lines: list[KeyLine]
    # Why there are no values, if there are none.
    absence: str = ""
    alarms: tuple[str, ...] = ()

    def changes(self) -> tuple[list[KeyLine], str]:
        """The lines that are worth a look after those of the stage before, and a word on the rest."""
        if self.absence:
            return self.lines, self.absence
        worth = [each for each in self.lines if each.change is not Change.NONE or each.is_alarm]
        rest = len(self.lines) - len(worth)
        return worth, counted(rest, "other key") * bool(rest) if worth else "unchanged"

    def whole(self) -> list[KeyLine]:
        return [each._replace(change=Change.NONE) for each in self.lines if each.summary]


class Sheet:
    """A section for the input, and one for each stage in the order in which they end."""

    def __init__(self, root: Station, births: Iterable[Birth], ending: Ending | None = None) -> None:
        self.root = root
        self._births = list(births)
        self._summaries: dict[tuple[int, ...], KeySummary] = {}
        self._ranges_by_path = {each.trace.edge.path: _range_of(each) for each in root.walk()}
        # A declared type does not tell which stage normalized a key, so the key's earlier edges have to.
        self._ranges_by_key: dict[Key, Range | None] = {}
        # The normalizers, or else the keys, that an earlier edge has raised the alarm on.
        self._blamed: set[object] = set()
        # The normalized keys so far, and the normalizers or keys whose values a collator has since padded.
        self._judged: set[Key] = set()
        self._padded: set[object] = set()
        entered = leaves_of(root.inputs())
        self.input = self._section(
            None, root.trace.edge.produced, entered, dict.fromkeys(entered, Change.NONE)
        )
        self.sections = {each: self._after(each) for each in _as_they_end(root)}
        if ending:
            self._add(ending)

    def _add(self, ending: Ending) -> None:
        station = next((each for each in self.sections if each.path == ending.path), None)
        if station is None:
            self.input = self.input._replace(alarms=(*self.input.alarms, ending.sentence))
        else:
            section = self.sections[station]
            self.sections[station] = section._replace(alarms=(*section.alarms, ending.sentence))

    @property
    def alarms(self) -> list[str]:
        return [each for section in (self.input, *self.sections.values()) for each in section.alarms]

    def _after(self, station: Station) -> Section:
        if not station.calls:
            return Section([], "did not run")
        if not station.calls[-1].has_result:
            return self._after_error(station)
        leaves: dict[Key, list[Any]] = {}
        changes: dict[Key, Change] = {}
        for before, port, output in _outputs(station):
            after = leaves_of(output)
            for key, change in _changes(before, after, station).items():
                if changes.get((*port, *key), Change.NONE) is Change.NONE:
                    changes[*port, *key] = change
            for key, values in after.items():
                leaves.setdefault((*port, *key), []).extend(values)
        section = self._section(station, station.trace.edge.output, leaves, changes)
        return section if leaves else section._replace(absence="no outputs")

    def _after_error(self, station: Station) -> Section:
        """The input of the one call that failed, which the edge before shows only among the others."""
        if station.is_composite:
            return Section([], "raised an error")
        leaves = leaves_of(station.calls[-1].item)
        lines = [KeyLine(Change.NONE, key, self._summary(each)) for key, each in leaves.items()]
        return Section(lines, "raised an error on this input")

    def _section(
        self,
        station: Station | None,
        schema: Schema,
        leaves: dict[Key, list[Any]],
        changes: dict[Key, Change],
    ) -> Section:
        path = station and station.path
        births = [each for each in self._births if each.path == path]
        # The outermost stage may have the name of one inside it.
        self._births = [each for each in self._births if each not in births]
        alarms, lines, blamed = [f"{each}." for each in births], [], set[object]()
        for key, change in changes.items():
            if key not in leaves:
                lines.append(KeyLine(change, key, None))
                continue
            summary, is_new = self._summary(leaves[key]), any(each.key == key for each in births)
            array = normalized_at(schema, key)
            fault = array and self._fault(station, key, array, leaves[key])
            if array and fault:
                blamed |= {array.marked_by or key, key}
                if not self._blamed & {array.marked_by, key}:
                    where = f"After {path}" if path else "In the input"
                    alarms.append(f"{where}, {show_key(key)} is marked as normalized, but {fault}.")
                    is_new = True
            lines.append(KeyLine(change, key, summary, is_new or bool(fault or summary.nans), is_new))
        self._blamed |= blamed
        return Section(lines, alarms=tuple(alarms))

    def _fault(self, station: Station | None, key: Key, array: Array, leaves: list[Any]) -> str | None:
        fault, names = abnormality(leaves, self._range(key, array)), {array.marked_by or key}
        is_collated = station is not None and isinstance(station.stage, Collator) and not station.is_composite
        # Edge features are new there, but are made of positions that were judged.
        if (
            fault
            and is_collated
            and (key in self._judged or array.marked_by)
            and not self._blamed & {*names, key}
        ):
            # The samples' own values were in order.
            self._padded |= names
        self._judged.add(key)
        return None if names <= self._padded else fault

    def _range(self, key: Key, array: Array) -> Range | None:
        if array.marked_by:
            self._ranges_by_key[key] = self._ranges_by_path.get(array.marked_by)
        return self._ranges_by_key.get(key)

    def _summary(self, leaves: list[Any]) -> KeySummary:
        # The recording holds the leaves, so their ids last.
        if (ids := tuple(map(id, leaves))) not in self._summaries:
            self._summaries[ids] = KeySummary.of(leaves)
        return self._summaries[ids]


def _range_of(station: Station) -> Range | None:
    bounds: Range | None = getattr(station.stage, "normalized_range", None)
    return bounds


def _as_they_end(station: Station) -> Iterator[Station]:
    for child in station.children:
        yield from _as_they_end(child)
    yield station


def _outputs(station: Station) -> Iterator[tuple[dict[Key, list[Any]], Key, object]]:
    """Each output, after the leaves of the item that it was made of, and its port's name if it has one."""
    for recorded in station.calls:
        if not recorded.has_result:
            continue
        before, result = leaves_of(recorded.item), recorded.result
        if isinstance(station.stage, Processor):
            yield before, (), result
        elif station.trace.ports is None:
            yield from ((before, (), each) for each in result)
        else:
            yield from ((before, (port,), each) for port, outputs in result.items() for each in outputs)


def _changes(
    before: dict[Key, list[Any]], after: dict[Key, list[Any]], station: Station
) -> dict[Key, Change]:
    # A collator makes a new record, or its part of one, and so removes nothing.
    is_edit = not isinstance(station.calls[0].item, list) and before.keys() != {()} != after.keys()
    changes = {key: Change.REMOVED for key in before if key not in after and is_edit}
    for key, leaves in after.items():
        is_same = key in before and same_leaves(before[key], leaves)
        changes[key] = Change.NONE if is_same else Change.CHANGED if key in before else Change.ADDED
    return changes
