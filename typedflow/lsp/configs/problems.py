"""The findings of `typedflow check` for a config, on the words of its text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from typedflow.aero.config.pipeline import AeroConfig, config_or_spec, read_document
from typedflow.aero.config.steps import SECTIONS
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.aero.schemas import with_moments_of
from typedflow.analysis.build_faults import BuildFault, config_fault, unverified_edges
from typedflow.analysis.findings import UNVERIFIED
from typedflow.core.stage import trace_of
from typedflow.lsp.answers import Fix, Position, Problem, Span
from typedflow.lsp.configs.exchange import OwnSteps
from typedflow.lsp.configs.stand_ins import UNDECLARED_STEP, stand_ins_for
from typedflow.schema.errors import Blame, TypedflowError
from typedflow.specs.fields import spec_fields
from typedflow.specs.yaml_words import Word, blamed_word


def problems_of(path: Path, text: str, words: Sequence[Word], steps: OwnSteps) -> list[Problem]:
    return [_problem(each, path, text, words) for each in dict.fromkeys(_faults(path, text, steps))]


def span_of(word: Word) -> Span:
    return Span(Position(*word.start), Position(*word.end))


def _faults(path: Path, text: str, steps: OwnSteps) -> list[BuildFault]:
    try:
        document = read_document(path, text)
        config = config_or_spec(document, path, stand_ins_for(document, path, steps))
    except TypedflowError as error:
        return [config_fault(error)]
    if not isinstance(config, AeroConfig):
        return []
    if config.statistics_file and config.dataset_statistics is None:
        config = with_moments_of(config, spec_fields(config.data_specs))
    is_undeclared: dict[tuple[str, ...], bool] = {
        (section, str(at)): getattr(step.built, "declared", None) is UNDECLARED_STEP
        for section in SECTIONS
        for at, step in enumerate(getattr(config, section))
    }
    try:
        pipeline = AeroMultistagePipeline(config)
    except TypedflowError as error:
        # An undeclared step may add, mark or reshape any key for the steps from there on.
        places = [*is_undeclared]
        up_to = places.index(error.blame.keys[:2]) + 1 if error.blame.keys[:2] in places else 0
        return [] if any(is_undeclared[each] for each in places[:up_to]) else [config_fault(error)]
    return [] if any(is_undeclared.values()) else [*unverified_edges(trace_of(pipeline), pipeline._blame_at)]


def _problem(fault: BuildFault, path: Path, text: str, words: Sequence[Word]) -> Problem:
    blame, message = fault.blame, fault.message
    if blame.named_under:
        there = fault.finding(path)
        message = there.message if there.file == path else f"{there.file}:{there.line}: {there.message}"
        blame = Blame(blame.named_under)
    severity: Literal["error", "warning"] = "warning" if fault.code == UNVERIFIED else "error"
    if blame.line or not (word := blamed_word(words, blame)):
        first = words[0].start[0] if words else 0
        return Problem(
            _line_span(text, blame.line - 1 if blame.line else first), fault.code, message, severity
        )
    span, meant = span_of(word), blame.nearest if word.text == blame.word else None
    fixes = (Fix(span, meant, meant),) if meant else ()
    return Problem(span, fault.code, message, severity, fixes)


def _line_span(text: str, row: int) -> Span:
    lines = text.split("\n")
    row = min(row, len(lines) - 1)
    line = lines[row].rstrip()
    return Span(Position(row, len(line) - len(line.lstrip(" "))), Position(row, len(line)))
