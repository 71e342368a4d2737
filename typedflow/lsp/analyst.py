"""The server's answers for one project. It runs in the worker, from the project's folder."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import zip_longest
from pathlib import Path

from mypy.errors import CompileError, ErrorInfo

from typedflow.analysis.checker import configured
from typedflow.analysis.findings import TARGET, Finding, shortest
from typedflow.analysis.library import Library, Memory, stamp_of
from typedflow.analysis.project import PYTHON, project_at
from typedflow.lsp.answers import Position, Problem, Reading, Slot, Span
from typedflow.lsp.configs import complete_config, is_config, read_config
from typedflow.lsp.declared_steps import DeclaredStep
from typedflow.lsp.python.aero import Configs
from typedflow.lsp.python.mentions import Survey
from typedflow.lsp.python.reading import reading_of
from typedflow.lsp.python.repair import Repair, repaired
from typedflow.lsp.python.resident import CACHE, Resident, Shadows
from typedflow.lsp.python.steps import steps_in
from typedflow.mypy.site import Site
from typedflow.schema.errors import ConfigError
from typedflow.schema.nodes import Record


class Analyst:
    """`buffers` has the text of each open file, with "\\n" between its lines."""

    def __init__(self, scratch: Path) -> None:
        self._shadows = Shadows(scratch)
        self._memory: Memory | None = None
        self._resident: Resident | None = None
        self._configs = Configs(self._own_steps)
        self._steps: tuple[object, Mapping[str, DeclaredStep]] = (None, {})

    def read(self, path: Path, buffers: Mapping[Path, str], cursor: Position | None = None) -> Reading:
        if path.suffix not in PYTHON:
            return (
                read_config(path, buffers[path], self._own_steps)
                if is_config(path, buffers[path])
                else Reading()
            )
        repairs = {
            each: repaired(text, cursor if each == path else None)
            for each, text in buffers.items()
            if each.suffix in PYTHON
        }
        if (repair := repairs[path]) is None:
            return Reading()
        texts = {each: mended.text for each, mended in repairs.items() if mended}
        samples = self._samples_for(path)
        with self._checked(path, texts) as checked:
            if checked is None:
                blockers = self._resident.blockers if self._resident else []
                return Reading([_blocked_by(each) for each in blockers[:1] if each.file != shortest(path)])
            assert self._resident is not None
            known = filter(None, self._configs.known.values())
            of_configs = [record for each in known for record in (each.sample, each.batch, each.predictions)]
            survey = Survey(checked[0], self._resident.plugin.flow, samples, of_configs)
            return _as_typed(reading_of(survey, checked[1], repair.text), repair, buffers[path])

    def complete(self, path: Path, buffers: Mapping[Path, str], cursor: Position) -> Slot | None:
        text = buffers[path]
        if path.suffix not in PYTHON:
            return complete_config(path, text, cursor, self._own_steps) if is_config(path, text) else None
        lines = text.split("\n")
        head = "\n".join([*lines[: cursor.line], lines[cursor.line][: cursor.column]])
        if slot := self.read(path, buffers, cursor).slot_at(cursor):
            return slot
        # Where an argument or a parameter is yet to begin, try one.
        is_vacant = re.search(r"[([{,=]\s*\Z", head) and not re.match(r"""[\w"']""", text[len(head) :])
        for filler, quote in (('""', '"'), ("_", "")) if is_vacant else ():
            inside = cursor._replace(column=cursor.column + 1)
            filled = {**buffers, path: head + filler + text[len(head) :]}
            if slot := self.read(path, filled, cursor._replace(column=cursor.column + len(filler))).slot_at(
                inside
            ):
                items = (each._replace(text=f"{quote}{each.text}{quote}") for each in slot.completions)
                return Slot(Span(cursor, cursor), tuple(items))
        return None

    @contextmanager
    def _checked(
        self, path: Path, texts: Mapping[Path, str]
    ) -> Iterator[tuple[Site, list[ErrorInfo]] | None]:
        """None if the file has nothing to do with typedflow, or if mypy cannot read it."""
        self._shadows.hold(texts)
        resident, self._resident = self._resident, None
        if resident is None or resident.path != path or not resident.still_serves():
            del resident
            resident = Resident(path, self._shadows, self._memory, self._configs)
            self._memory = resident.memory
        self._resident = resident
        with ExitStack() as stack:
            try:
                checked = stack.enter_context(resident.checked()) if resident.is_loaded else None
            except CompileError:
                # The user's Python server reports it. mypy may have stopped in any state.
                self._resident = checked = None
            yield checked

    def _samples_for(self, path: Path) -> list[Record]:
        """What a module of steps may be given: the samples of the project's configs."""
        with suppress(ConfigError):
            if path in self._step_files():
                self._configs.prepare()
                known = map(self._configs.records, project_at(Path.cwd()).configs())
                return [each.sample for each in known if each]
        return []

    def _step_files(self) -> list[Path]:
        project = project_at(Path.cwd())
        files = [project.root / each for each in project.stages if each.endswith(PYTHON)]
        if modules := [each for each in project.stages if not each.endswith(PYTHON)]:
            options = configured(["--module", modules[0]], CACHE)[1]
            library = Library([], options, {}, self._memory or Memory(options.cache_dir))
            files += filter(None, map(library.file_of, modules))
        return [each for each in files if each.is_file()]

    def _own_steps(self) -> Mapping[str, DeclaredStep]:
        """Those of the saved modules. The mapping is the same object as long as they are the same."""
        try:
            files = self._step_files()
        except ConfigError:
            files = []
        if (stamps := [(each, stamp_of(each)) for each in files]) != self._steps[0]:
            # A module of steps may load a config too, which asks for the steps.
            self._steps, texts = (stamps, self._steps[1]), self._shadows.texts
            steps: dict[str, DeclaredStep] = {}
            for file in files:
                repair = repaired(file.read_text(encoding="utf-8-sig", errors="replace"))
                with self._checked(file, {file: repair.text if repair else ""}) as checked:
                    steps |= steps_in(checked[0]) if checked else {}
            self._steps, self._resident = (stamps, steps), None
            self._shadows.hold(texts)
        return self._steps[1]


def _blocked_by(finding: Finding) -> Problem:
    place = ":".join(str(each) for each in (finding.file, finding.line) if each)
    start = Position(0, 0)
    return Problem(Span(start, start), TARGET, f"not checked: {place}: {finding.message}", "warning")


def _as_typed(reading: Reading, repair: Repair, text: str) -> Reading:
    """Without what may be owed to the repair, or was moved by it."""
    pairs = enumerate(zip(text.split("\n"), repair.text.split("\n"), strict=True))
    moved = {line: _first_difference(*pair) for line, pair in pairs if pair[0] != pair[1]}

    def is_in_place(position: Position) -> bool:
        return position.column <= moved.get(position.line, position.column)

    return Reading(
        [each for each in reading.problems if each.span.start.line not in repair.mended],
        [each for each in reading.slots if is_in_place(each.span.end)],
        [each for each in reading.hovers if is_in_place(each.span.end)],
        [each for each in reading.hints if is_in_place(each.position)],
    )


def _first_difference(one: str, other: str) -> int:
    return next(at for at, pair in enumerate(zip_longest(one, other)) if pair[0] != pair[1])
