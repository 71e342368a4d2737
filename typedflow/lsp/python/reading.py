"""All that the editor is told of a file that has just been checked."""

import json
from collections.abc import Iterator
from itertools import pairwise

from mypy import nodes
from mypy.errorcodes import TYPEDDICT_ITEM
from mypy.errors import ErrorInfo
from mypy.nodes import Expression
from mypy.server.subexpr import get_subexpressions

from typedflow.lsp.answers import Completable, Completion, Fix, Hint, Hover, Problem, Reading, Span
from typedflow.lsp.descriptions import as_code, change_label, item_of, key_lines, record_lines
from typedflow.lsp.python.flow import Passage
from typedflow.lsp.python.mentions import Mention, Survey
from typedflow.lsp.python.spans import SpanFinder
from typedflow.schema.contracts import Maps
from typedflow.schema.edges import INPUT, Edge
from typedflow.schema.messages import missing_key, show
from typedflow.schema.nodes import ANYTHING, Record
from typedflow.schema.wording import nearest

# The codes under which a misspelt name is reported.
_CODES_OF_NAMES = ("typedflow-key", "typedflow-port")
_ELSEWHERE = "a key of another edge"
_ALTERED = "\n\nThe code writes to this record, and may have changed it."


def python_reading(survey: Survey, errors: list[ErrorInfo], text: str) -> Reading:
    reader = _Reader(survey, SpanFinder(text))
    mentions = list(survey.mentions())
    reading = Reading(reader.problems(errors, mentions))
    for mention in mentions:
        reader.add_mention(mention, reading)
    for expression in survey.expressions:
        reader.add_expression(expression, reading)
    return reading


class _Reader:
    def __init__(self, survey: Survey, spans: SpanFinder) -> None:
        self._survey, self._flow, self._spans = survey, survey.flow, spans
        self._abouts: dict[tuple[str, int], str] = {}
        calls = (each for each in survey.expressions if isinstance(each, nodes.CallExpr))
        self._in_calls = {part for call in calls for part in (call.callee, *call.args)}

    def problems(self, errors: list[ErrorInfo], mentions: list[Mention]) -> list[Problem]:
        """The plugin's errors, and mypy's own for a key of a record that only the plugin knows."""
        missing = [each for each in mentions if each.blamed and each.key not in each.record.fields]
        problems = []
        for error in errors:
            if error.severity == "error" and error.code and error.code.category == "typedflow":
                notes = (each.message for each in errors if each.parent_error is error)
                code, message = error.code.code, "\n".join([error.message, *notes])
                problem = Problem(self._spans.span(error), code, message)
                problems.append(self._with_fixes(problem, missing) if code in _CODES_OF_NAMES else problem)
        refused = {self._spans.span(each).start for each in errors if each.code == TYPEDDICT_ITEM}
        for each in missing:
            if each.is_inferred and each.key and self._span(each).start in refused:
                mismatch = missing_key((), each.key, each.record)
                problem = Problem(
                    self._span(each), TYPEDDICT_ITEM.code, f"{mismatch.headline}\n{mismatch.fix}"
                )
                problems.append(self._with_fixes(problem, [each]))
        return list(dict.fromkeys(problems))

    def _with_fixes(self, problem: Problem, missing: list[Mention]) -> Problem:
        meant = [
            each
            for each in missing
            if each.blamed and problem.span.holds(self._spans.span(each.blamed).start)
        ]
        fixes = tuple(fix for each in meant for fix in self._fixes(each))
        spans = [self._span(each) for each in meant if problem.span.holds(self._span(each).start)]
        return problem._replace(span=spans[0] if len(spans) == 1 else problem.span, fixes=fixes)

    def _fixes(self, mention: Mention) -> Iterator[Fix]:
        near = nearest(mention.key, sorted(mention.record.fields.keys() - mention.taken))
        if (
            near is None
            or near in {each.name for each in _names_in(mention.function)}
            or (completable := self._completable(mention)) is None
        ):
            return
        for completion in completable.completions:
            if completion.label == near:
                spans = [completable.span, *map(self._spans.span, _uses_of(mention))]
                yield Fix(*self._replaced(spans, completion.text or near), near)

    def _replaced(self, spans: list[Span], text: str) -> tuple[Span, str]:
        """One edit that puts the text in each of several places."""
        spans = sorted(set(spans))
        gaps = (self._spans.text(Span(one.end, other.start)) for one, other in pairwise(spans))
        return Span(spans[0].start, spans[-1].end), text + "".join(gap + text for gap in gaps)

    def _span(self, mention: Mention) -> Span:
        node = mention.node
        return self._spans.parameter(node) if isinstance(node, nodes.Argument) else self._spans.span(node)

    def add_mention(self, mention: Mention, reading: Reading) -> None:
        if mention.key in mention.record.fields and mention.record is not self._survey.any_key:
            about = self._about(mention.key, mention.record) + _ALTERED * mention.is_altered
            reading.hovers.append(Hover(self._span(mention), about))
        if mention.is_completed and (completable := self._completable(mention)):
            reading.completables.append(completable)

    def _completable(self, mention: Mention) -> Completable | None:
        record = mention.record
        keys = sorted(record.fields.keys() - mention.taken)
        if isinstance(mention.node, nodes.Argument):
            span, texts = self._span(mention), {key: key for key in keys if key.isidentifier()}
        elif content := self._spans.content(mention.node):
            span, texts = content[0], {key: _escaped(key, content[1]) for key in keys}
        else:
            return None
        if record is self._survey.any_key:
            return Completable(
                span, tuple(Completion(key, _ELSEWHERE, text=text) for key, text in texts.items())
            )
        items = (
            Completion(key, show(record.fields[key]), self._about(key, record), text=text)
            for key, text in texts.items()
        )
        return Completable(span, tuple(items))

    def _about(self, key: str, record: Record) -> str:
        if (key, id(record)) not in self._abouts:
            makers = self._flow.makers_of(key, record.fields[key])
            self._abouts[key, id(record)] = as_code(key_lines(key, record, makers))
        return self._abouts[key, id(record)]

    def add_expression(self, expression: Expression, reading: Reading) -> None:
        if isinstance(expression, nodes.OpExpr) and expression.op == ">>":
            passage, span = self._flow.passage_of(expression.right), self._spans.operator(expression)
            if passage and span:
                edge = passage.first
                reading.hovers.append(
                    Hover(span, as_code([f"# {edge.source} >> {edge.target}", *record_lines(edge.produced)]))
                )
        elif (span := self._spans.name(expression)) is not None:
            if ends := self._ends_of(expression):
                self._add_stage(expression, span, *ends, reading)
            elif isinstance(expression, nodes.RefExpr) and (found := self._survey.record_in(expression)):
                record, key = found
                about = as_code(record_lines(record)) if key is None else self._about(key, record)
                reading.hovers.append(Hover(span, about + _ALTERED * self._survey.is_altered(expression)))

    def _ends_of(self, expression: Expression) -> tuple[Edge, Edge] | None:
        if passage := self._flow.passage_of(expression):
            return passage.first, passage.last
        is_stage = isinstance(expression, nodes.RefExpr) or expression in self._survey.site.made
        edge = self._survey.alone(expression) if is_stage else None
        return (edge, edge) if edge else None

    def _add_stage(
        self, expression: Expression, name: Span, first: Edge, last: Edge, reading: Reading
    ) -> None:
        takes, gives = record_lines(first.produced), record_lines(last.output)
        passage = self._flow.passage_of(expression)
        lines = ["# takes", *takes, *([] if last.output == ANYTHING else ["# gives", *gives])]
        about = as_code(takes if takes == gives else lines)
        reading.hovers.append(Hover(name, about))
        if self._has_hint(expression, passage):
            contract = passage.facts.contract if passage else None
            is_source = first.source == INPUT and isinstance(contract, Maps) and contract.passes
            # A source and a collator make a record, where other stages edit one.
            is_new = passage is None or is_source or item_of(first.produced) is not first.produced
            if label := change_label(None if is_new else first.produced, last.output):
                reading.hints.append(Hint(self._spans.span(expression).end, label, about))

    def _has_hint(self, stage: Expression, passage: Passage | None) -> bool:
        """Where a stage is made or connected, but not where a pipeline is only used."""
        if stage in self._survey.site.made:
            return True
        # The stages of a chain have their hints where it is written out.
        is_single = passage is not None and passage.operand is stage and len(passage.facts.parts) == 1
        return is_single and stage not in self._in_calls


def _names_in(function: nodes.FuncItem | None) -> list[nodes.NameExpr]:
    parts = get_subexpressions(function.body) if function else []
    return [each for each in parts if isinstance(each, nodes.NameExpr)]


def _uses_of(mention: Mention) -> list[nodes.NameExpr]:
    """Where the body of a function reads the parameter that is mentioned."""
    variable = mention.node.variable if isinstance(mention.node, nodes.Argument) else None
    return [each for each in _names_in(mention.function) if each.node is variable]


def _escaped(key: str, quote: str) -> str:
    text = json.dumps(key, ensure_ascii=False)[1:-1]
    return text if quote == '"' else text.replace("'", "\\'")
