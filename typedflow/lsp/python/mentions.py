"""The places where a file names a key or a port, each with the record that it is a key of."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from mypy import nodes, types
from mypy.nodes import Context, Expression, FuncItem, StrExpr
from mypy.server.subexpr import get_subexpressions
from mypy.types import get_proper_type

from typedflow.lsp.descriptions import item_of
from typedflow.lsp.python.flow import Flow, is_fed
from typedflow.mypy import names
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.memory.variables import variable_of
from typedflow.mypy.site import Site
from typedflow.mypy.statements import statements
from typedflow.mypy.translate.arguments import CONVERSIONS
from typedflow.mypy.translate.declarations import stage_type
from typedflow.mypy.translate.from_schema import type_for
from typedflow.mypy.translate.outputs import output_in
from typedflow.mypy.translate.stages import recall
from typedflow.mypy.translate.to_schema import is_nameless, schema_of
from typedflow.schema.edges import Edge, trace, watching
from typedflow.schema.errors import WiringError
from typedflow.schema.nodes import Record


@dataclass(frozen=True)
class Mention:
    node: StrExpr | nodes.Argument
    record: Record
    # False where the user's own Python server knows the keys, and where a key is new.
    is_completed: bool = True
    # The keys that are named beside it, and so are not offered again.
    taken: frozenset[str] = frozenset()
    # Where the plugin reports it, if the record lacks it.
    blamed: Context | None = None
    # Only the plugin knows the record's keys, and the code neither adds to them nor asks for this one.
    is_inferred: bool = False
    # The code writes to the record, which may so no longer be what the pipeline gave.
    is_altered: bool = False
    function: FuncItem | None = None

    @property
    def key(self) -> str:
        return self.node.value if isinstance(self.node, StrExpr) else self.node.variable.name


class Survey:
    """Questions about a file that has just been checked."""

    def __init__(
        self, site: Site, flow: Flow, samples: Sequence[Record], of_configs: Sequence[Record]
    ) -> None:
        """A stage that is not connected yet may be meant for one of the `samples`."""
        self.site, self.flow = site, flow
        self._samples, self._of_configs = samples, of_configs
        self._originals: dict[Record, Record] = {}
        self._traces: dict[Facts, Edge | None] = {}
        tree = site.checker.tree
        places = list(statements(tree.defs))
        self._decorated = [each.statement for each in places if isinstance(each.statement, nodes.Decorator)]
        merges = (
            each.statement for each in places if isinstance(each.statement, nodes.OperatorAssignmentStmt)
        )
        self._merged_into = {variable_of(each.lvalue) for each in merges if each.op == "|"} - {None}
        # Each expression with the function that it is in. Inner functions come later, and so count.
        self.expressions: dict[Expression, FuncItem | None] = dict.fromkeys(get_subexpressions(tree))
        for each in places:
            if isinstance(each.statement, nodes.FuncDef):
                self.expressions |= dict.fromkeys(get_subexpressions(each.statement.body), each.statement)

    def type_of(self, expression: Expression) -> types.ProperType | None:
        """None in code that mypy has passed over."""
        return get_proper_type(self.site.checker.lookup_type_or_none(expression))

    def alone(self, stage: Expression) -> Edge | None:
        """What a stage takes and gives by itself."""
        typ = self.type_of(stage)
        facts = recall(stage, typ, self.site) if typ and stage_type(typ) else None
        if facts is None or facts.is_broken:
            return None
        if facts not in self._traces:
            self._traces[facts] = None
            with watching() as edges, suppress(WiringError):
                self._traces[facts] = trace(facts.slot)
            self.flow.note_makers(edges)
        return self._traces[facts]

    def record_in(self, value: Expression) -> tuple[Record, str | None] | None:
        """The record that a value is, or that it is one key of."""
        typ = self.type_of(value)
        is_record = isinstance(typ, types.TypedDictType)
        is_array = isinstance(typ, types.Instance) and typ.extra_attrs
        # The plugin follows a batch through tqdm and torch's DataLoader, which make it `Any`.
        if not (is_record or is_array or isinstance(typ, types.AnyType)):
            return None
        with watching() as edges:
            output = output_in(value, self.expressions.get(value), self.site)
        self.flow.note_makers(edges)
        if output:
            return output.record, output.key
        if typ and is_record and isinstance(record := schema_of(typ), Record):
            return self._untranslated(record), None
        return None

    def _untranslated(self, translated: Record) -> Record:
        """A type holds less than the record that it was made from: the point sets lose their makers."""
        if translated not in self._originals:
            outputs = (*self._of_configs, *(edge.output for _, edge in reversed(self.flow.edges)))
            records = (each for each in outputs if isinstance(each, Record) and not each.ports)
            alike = (each for each in records if each.fields.keys() == translated.fields.keys())
            originals = (each for each in alike if schema_of(type_for(each, self.site)) == translated)
            self._originals[translated] = next(originals, translated)
        return self._originals[translated]

    def mentions(self) -> Iterator[Mention]:
        for call, arguments in self.flow.key_arguments.items():
            yield from self._in_arguments(call, arguments)
        for decorated in self._decorated:
            yield from self._in_parameters(decorated)
        for expression in self.expressions:
            match expression:
                case nodes.IndexExpr(base=owner, index=StrExpr() as key):
                    yield from self._in_subscript(owner, key)
                case nodes.CallExpr(
                    callee=nodes.MemberExpr(expr=owner, name="get" | "pop"), args=[StrExpr() as key, *_]
                ):
                    yield from self._in_subscript(owner, key)
                case nodes.CallExpr(args=[owner, StrExpr() as key]) if self._is_port(expression):
                    yield from self._in_subscript(owner, key)
                case nodes.DictExpr():
                    for stage, feeds in expression.items:
                        yield from self._in_feeds(stage, feeds) if stage else ()

    def _is_port(self, expression: Expression) -> bool:
        typ = self.type_of(expression)
        return isinstance(typ, types.Instance) and typ.type.has_base(names.PORT)

    def _arriving_at(self, stage: Context) -> tuple[Record, Context | None]:
        passage = self.flow.passage_of(stage)
        record = item_of(passage.first.produced) if passage else None
        if passage and isinstance(record, Record) and (record.fields or is_fed(passage.first)):
            return record, passage.operand
        return self.any_key, None

    @cached_property
    def any_key(self) -> Record:
        """The keys of all the file's pipelines, to offer to a stage whose input is not known."""
        passages = self.flow.passages()
        ends = (each for passage in passages for each in (passage.first.produced, passage.last.output))
        records = (*map(item_of, ends), *self._samples)
        fields = [
            each.fields for each in records if isinstance(each, Record) and not (each.ports or each.open)
        ]
        return Record({key: value for each in reversed(fields) for key, value in each.items()}, open=True)

    def _in_arguments(self, call: Expression, arguments: list[Expression]) -> Iterator[Mention]:
        record, operand = self._arriving_at(call)
        incoming: set[Expression] = set()
        for argument in arguments:
            strings = list(_keys_in(argument, self.site))
            incoming.update(strings)
            yield from _side_by_side([Mention(each, record, blamed=operand) for each in strings])
        passage = self.flow.passage_of(call)
        if passage and isinstance(after := passage.last.output, Record):
            strings = [each for each in get_subexpressions(call) if isinstance(each, StrExpr)]
            yield from (Mention(each, after, is_completed=False) for each in strings if each not in incoming)

    def _in_parameters(self, decorated: nodes.Decorator) -> Iterator[Mention]:
        makers = (each.callee if isinstance(each, nodes.CallExpr) else each for each in decorated.decorators)
        if any(isinstance(each, nodes.RefExpr) and each.fullname == names.COMPUTED for each in makers):
            record, operand = self._arriving_at(decorated)
            parameters = [each for each in decorated.func.arguments if not each.kind.is_star()]
            yield from _side_by_side(
                [Mention(each, record, blamed=operand, function=decorated.func) for each in parameters]
            )

    def _in_subscript(self, owner: Expression, key: StrExpr) -> Iterator[Mention]:
        if (ports := self._with_ports(owner)) is not None:
            yield Mention(key, ports, blamed=owner)
        elif (found := self.record_in(owner)) and found[1] is None:
            variable = owner.node if isinstance(owner, nodes.RefExpr) else None
            is_declared = isinstance(variable, nodes.Var) and not variable.is_inferred
            typ, is_altered = self.type_of(owner), self.is_altered(owner)
            is_inferred = (
                typ is not None and is_nameless(typ) and not is_altered and key.value not in self._asked
            )
            yield Mention(
                key, found[0], not is_declared, blamed=key, is_inferred=is_inferred, is_altered=is_altered
            )

    @cached_property
    def _asked(self) -> set[str]:
        """The keys of `"key" in record`."""
        tests = (each for each in self.expressions if isinstance(each, nodes.ComparisonExpr))
        keys = (each.operands[0] for each in tests if each.operators[0] in ("in", "not in"))
        return {each.value for each in keys if isinstance(each, StrExpr)}

    def is_altered(self, record: Expression) -> bool:
        writes = self.site.variables.writes_to(record) if isinstance(record, nodes.RefExpr) else []
        return bool(writes) or variable_of(record) in self._merged_into

    def _with_ports(self, stage: Expression) -> Record | None:
        passage = self.flow.passage_of(stage)
        outputs = (passage and passage.last.output, (edge := self.alone(stage)) and edge.output)
        return next((each for each in outputs if isinstance(each, Record) and each.ports), None)

    def _in_feeds(self, stage: Expression, feeds: Expression) -> Iterator[Mention]:
        """The names of a stage's inputs in a DAG, as in `{stage: {"name": feed}}`."""
        is_display = isinstance(feeds, nodes.DictExpr | nodes.SetExpr)
        edge = self.alone(stage) if is_display else None
        if edge and isinstance(edge.produced, Record):
            ports = replace(edge.produced, ports=True)
            yield from _side_by_side(
                [Mention(each, ports, blamed=stage) for each in _keys_in(feeds, self.site)]
            )


def _side_by_side(mentions: list[Mention]) -> Iterator[Mention]:
    """Each mention, with the keys of the others as taken."""
    for each in mentions:
        yield replace(each, taken=frozenset(other.key for other in mentions if other is not each))


def _keys_in(expression: Expression, site: Site) -> Iterator[StrExpr]:
    """The strings of a collection, or the keys of a dict, which is a set until its colon is typed."""
    parts: Sequence[Expression] = ()
    match expression:
        case StrExpr():
            yield expression
        case nodes.TupleExpr() | nodes.ListExpr() | nodes.SetExpr():
            parts = expression.items
        case nodes.DictExpr():
            parts = [key or value for key, value in expression.items]
        case nodes.CallExpr(callee=nodes.RefExpr(fullname=name)) if name in CONVERSIONS:
            parts = expression.args[:1]
        case nodes.StarExpr():
            parts = [expression.expr]
        case nodes.OpExpr(op="+" | "|"):
            parts = [expression.left, expression.right]
    for part in parts:
        yield from _keys_in(site.origin_of(part), site)
