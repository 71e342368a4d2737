"""The server's answers for one project. It runs in the worker, from the project's folder."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from typedflow.analysis.findings import TARGET, Finding, short_path
from typedflow.analysis.project import PYTHON, project_at
from typedflow.lsp.answers import FILE_START, Completable, Position, Problem, Reading, Span
from typedflow.lsp.configs import complete_config, is_config, read_config
from typedflow.lsp.python.aero import LoadedConfigs
from typedflow.lsp.python.builds import Builds
from typedflow.lsp.python.mentions import Survey
from typedflow.lsp.python.reading import python_reading
from typedflow.lsp.python.repair import Repair, repaired
from typedflow.lsp.python.steps import ProjectSteps
from typedflow.schema.nodes import Record


class Analyst:
    """`buffers` has the text of each open file, with "\\n" between its lines."""

    def __init__(self, scratch: Path) -> None:
        self._steps = ProjectSteps(scratch)
        self._configs = LoadedConfigs(self._steps.current)
        self._builds = Builds(scratch, self._configs)

    def read(self, path: Path, buffers: Mapping[Path, str]) -> Reading:
        text = buffers[path]
        if path.suffix in PYTHON:
            return self._read_python(path, buffers, None)
        return read_config(path, text, self._steps.current) if is_config(path, text) else Reading()

    def complete(self, path: Path, buffers: Mapping[Path, str], cursor: Position) -> Completable | None:
        """The completions at a place where the reading of the text offers none."""
        text = buffers[path]
        if path.suffix in PYTHON:
            mends_better = repaired(text, cursor) != repaired(text, None)
            completable = (
                self._read_python(path, buffers, cursor).completable_at(cursor) if mends_better else None
            )
            return completable or self._with_more_typed(path, buffers, cursor)
        return complete_config(path, text, cursor, self._steps.current) if is_config(path, text) else None

    def _with_more_typed(
        self, path: Path, buffers: Mapping[Path, str], cursor: Position
    ) -> Completable | None:
        """What would be offered if a key had its comma, or if an argument or a parameter were begun."""
        lines = buffers[path].split("\n")
        head = "\n".join([*lines[: cursor.line], lines[cursor.line][: cursor.column]])
        tail = buffers[path][len(head) :]
        # Python joins a string without a comma to one on the next line.
        if rest := re.match(r"""\w*["'](?=\s*["'])""", tail):
            parted = f"{head}{rest[0]},{tail[rest.end() :]}"
            return self._read_python(path, {**buffers, path: parted}, cursor).completable_at(cursor)
        if not head.rstrip().endswith(tuple("([{,=")) or re.match(r"""[\w"']""", tail):
            return None
        for filler, quote in (('""', '"'), ("_", "")):
            behind = cursor._replace(column=cursor.column + len(filler))
            reading = self._read_python(path, {**buffers, path: head + filler + tail}, behind)
            if completable := reading.completable_at(cursor._replace(column=cursor.column + 1)):
                items = (each._replace(text=f"{quote}{each.text}{quote}") for each in completable.completions)
                return Completable(Span(cursor, cursor), tuple(items))
        return None

    def _read_python(self, path: Path, buffers: Mapping[Path, str], cursor: Position | None) -> Reading:
        sources = ((each, text) for each, text in buffers.items() if each.suffix in PYTHON)
        repairs = {each: repaired(text, cursor if each == path else None) for each, text in sources}
        if (repair := repairs[path]) is None:
            return Reading()
        samples = self._samples_for(path)
        build = self._builds.for_file(path, {each: whole.text for each, whole in repairs.items() if whole})
        with build.checked() as checked:
            if checked is None:
                reading = Reading(
                    [_blocked_by(each) for each in build.blockers[:1] if each.file != short_path(path)]
                )
            else:
                known = filter(None, self._configs.known.values())
                records = [record for each in known for record in each.records]
                survey = Survey(checked.site, checked.flow, samples, records)
                reading = _as_typed(
                    python_reading(survey, checked.errors, repair.text), repair, buffers[path]
                )
        return replace(reading, imported=frozenset(buffers) if build.blockers else build.imported)

    def _samples_for(self, path: Path) -> list[Record]:
        """What a module of steps may be given: the samples of the project's configs."""
        if path not in self._steps.files():
            return []
        self._configs.refresh()
        return [each.sample for each in map(self._configs.records, project_at(Path.cwd()).configs()) if each]


def _blocked_by(finding: Finding) -> Problem:
    place = ":".join(str(each) for each in (finding.file, finding.line) if each)
    return Problem(FILE_START, TARGET, f"not checked: {place}: {finding.message}", "warning")


def _as_typed(reading: Reading, repair: Repair, text: str) -> Reading:
    """The reading of a repaired text, without what the repair may have caused or moved."""
    pairs = enumerate(zip(text.split("\n"), repair.text.split("\n"), strict=True))
    moved = {line: _first_difference(*pair) for line, pair in pairs if pair[0] != pair[1]}

    def is_in_place(position: Position) -> bool:
        return position.column <= moved.get(position.line, position.column)

    return Reading(
        [each for each in reading.problems if each.span.start.line not in repair.mended],
        [each for each in reading.completables if is_in_place(each.span.end)],
        [each for each in reading.hovers if is_in_place(each.span.end)],
        [each for each in reading.hints if is_in_place(each.position)],
    )


def _first_difference(one: str, other: str) -> int:
    return next(at for at, pair in enumerate(zip_longest(one, other)) if pair[0] != pair[1])
