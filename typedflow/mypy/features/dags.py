"""`DAGPipeline(...)`, whose dict is read into the schema's wires, and `stage["name"]`."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

from mypy import nodes, types
from mypy.erasetype import erase_type
from mypy.literals import literal, literal_hash
from mypy.meet import is_overlapping_types
from mypy.nodes import Context, Expression
from mypy.plugin import FunctionContext, MethodContext
from mypy.types import Type, get_proper_type

from typedflow.mypy import names
from typedflow.mypy.features.declared import check_declared
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.site import Site
from typedflow.mypy.translate.arguments import UNSEEN, Arguments, annotation_schema, annotation_type, value_of
from typedflow.mypy.translate.declarations import stage_type
from typedflow.mypy.translate.from_schema import ANY
from typedflow.mypy.translate.stages import inferred, recall, remember
from typedflow.mypy.unverified import report_edges, report_unfed, report_unverified
from typedflow.schema.composites import numbered
from typedflow.schema.contracts import Maps
from typedflow.schema.edges import Slot, trace
from typedflow.schema.errors import WiringError
from typedflow.schema.graph import Graph
from typedflow.schema.nodes import Record, Schema, Unknown
from typedflow.schema.wires import Entry, Exit, Part, Port, Stray, Wire, require_port

# The port that stands for all the outputs of a stage whose ports are not known.
_WHOLE = "*"
_UNSEEN_ENTRY = Entry(Unknown("the type of the Input is a variable"))
_FUNCTIONS = (nodes.FuncDef, nodes.Decorator)


class Unreadable(Exception):
    """The graph is put together in a way that cannot be followed. Without a reason, it has been reported."""


@dataclass(eq=False, repr=False)
class _Node:
    facts: Facts
    type: types.Type
    # It is made in plain sight, so it is no other such node under a second name.
    is_new: bool
    used_ports: set[str] = field(default_factory=set)


_Draft = _Node | tuple[_Node, str] | Entry | Exit | Stray


class Wiring:
    def __init__(self, dag: Expression, site: Site) -> None:
        self._site = site
        self._nodes: dict[Hashable, _Node] = {}
        self.input_type: types.Type | None = None
        self.knows_outputs = True
        self._written: list[Entry] = []
        self._borrowed: list[Entry] = []
        entries = self._entries(dag)
        # The key of each entry, where its mistakes are reported.
        self.keys = [key for key, _ in entries]
        drafts = [(self._draft(key), self._dependency(value)) for key, value in entries]
        drafts = [(key, self._spread(key, value)) for key, value in drafts]
        self._require_no_aliases({key for key, _ in drafts if isinstance(key, _Node)})
        self._slots = self._named_slots()
        self.facts = {slot: node.facts for node, slot in self._slots.items()}
        self.wires = [
            Wire(
                self._part(key, is_source=False),
                {name: self._part(each) for name, each in value.items()}
                if isinstance(value, Mapping)
                else self._part(value),
            )
            for key, value in drafts
        ]

    def _entries(self, dag: Expression) -> list[tuple[Expression, Expression]]:
        display = self._site.origin_of(dag)
        if not isinstance(display, nodes.DictExpr):
            raise Unreadable("its dict is not written out, or is changed afterwards")
        entries: dict[Hashable, tuple[Expression, Expression]] = {}
        for key, value in display.items:
            for entry in self._entries(value) if key is None else [(key, value)]:
                entries[self._identity(entry[0])] = entry
        return list(entries.values())

    def _identity(self, expression: Expression) -> Hashable:
        origin = self._site.origin_of(expression)
        is_path = isinstance(origin, nodes.RefExpr | nodes.IndexExpr) and literal(origin) != nodes.LITERAL_NO
        return literal_hash(origin) if is_path else origin

    def _dependency(self, value: Expression) -> _Draft | dict[str, _Draft]:
        origin = self._site.origin_of(value)
        if not isinstance(origin, nodes.DictExpr):
            return self._draft(value)
        return {self._string(key): self._draft(each) for key, each in origin.items}

    def _string(self, expression: Expression | None) -> str:
        value = UNSEEN if expression is None else value_of(expression, self._site)
        if not isinstance(value, str):
            raise Unreadable("the name of a stream is no literal")
        return value

    def _draft(self, expression: Expression) -> _Draft:
        site = self._site
        origin, typ = site.origin_of(expression), get_proper_type(site.type_of(expression))
        cls = typ.type.fullname if isinstance(typ, types.Instance) else None
        if isinstance(origin, nodes.CallExpr) and _calls_class(origin) and cls == names.OUTPUT:
            is_unnamed = not origin.args or value_of(origin.args[0], site) is None
            return Exit(None if is_unnamed else self._string(origin.args[0]))
        if isinstance(origin, nodes.CallExpr) and _calls_class(origin) and cls == names.INPUT and origin.args:
            return self._entry(origin.args[0])
        if isinstance(origin, nodes.CallExpr) and _calls_class(origin) and cls == names.PORT:
            if origin.arg_names in ([None, None], [None, "key"], ["unit", "key"]):
                return self._port(*origin.args)
        elif isinstance(origin, nodes.IndexExpr) and stage_type(site.type_of(origin.base)):
            return self._port(origin.base, origin.index)
        if isinstance(typ, types.FunctionLike) and typ.is_type_obj():
            return Stray(f"The class {typ.type_object().name}")
        if isinstance(origin, nodes.StrExpr | nodes.IntExpr):
            return Stray(repr(origin.value))
        return self._node(expression)

    def _entry(self, hint: Expression) -> Entry:
        site = self._site
        written = annotation_type(hint, site)
        if isinstance(hint, nodes.MemberExpr) and hint.name == "input_type":
            facts = recall(hint.expr, site.type_of(hint.expr), site)
            entry = Entry(facts.contract.takes) if facts else _UNSEEN_ENTRY
        else:
            self.input_type = self.input_type or written
            entry = Entry(annotation_schema(hint, site))
        is_written = written is not None or isinstance(hint, nodes.DictExpr)
        (self._written if is_written else self._borrowed).append(entry)
        return entry

    def _port(self, stage: Expression, name: Expression) -> tuple[_Node, str]:
        node, port = self._node(stage), self._string(name)
        if node.facts.knows_ports and port not in (node.facts.contract.ports or ()):
            raise Unreadable
        node.used_ports.add(port)
        return node, port

    def _node(self, expression: Expression) -> _Node:
        site, identity = self._site, self._identity(expression)
        if identity not in self._nodes:
            typ, origin = site.type_of(expression), site.origin_of(expression)
            facts = recall(expression, typ, site)
            is_function = isinstance(origin, nodes.RefExpr) and isinstance(origin.node, _FUNCTIONS)
            is_new = origin in site.made or isinstance(origin, nodes.LambdaExpr) or is_function
            # Two calls of one function may give one stage, or two.
            if facts is None or (identity is expression and not is_new):
                raise Unreadable(
                    f"what stands on line {expression.line} cannot be told apart from its other stages"
                )
            self._nodes[identity] = _Node(facts, typ, is_new)
        return self._nodes[identity]

    def _require_no_aliases(self, fed: set[_Node]) -> None:
        """A stage that seems to have no feed may be one that has, reached through another variable."""
        for node in (each for each in self._nodes.values() if each not in fed):
            if any(_may_be_one(node, other) for other in fed):
                raise Unreadable(f"{node.facts.name} cannot be told apart from its other stages")

    def _spread(self, key: _Draft, value: _Draft | dict[str, _Draft]) -> _Draft | dict[str, _Draft]:
        """`Output()` takes all outputs of a stage, even if their names are not known."""
        if key != Exit(None) or not isinstance(value, _Node) or value.facts.knows_ports:
            return value
        self.knows_outputs = False
        value.used_ports.add(_WHOLE)
        return {f"{_WHOLE}{id(value)}": value}

    def _named_slots(self) -> dict[_Node, Slot]:
        # Only names that are certain may clash.
        taken = {node.facts.name: 1 for node in self._nodes.values() if node.facts.knows_name}
        slots: dict[_Node, Slot] = {}
        for node in self._nodes.values():
            facts, contract = node.facts, node.facts.contract
            if node.used_ports and not facts.knows_ports:
                stream = Unknown(f"the outputs of {facts.name} are not declared")
                ports = dict.fromkeys([*sorted(node.used_ports), _WHOLE], stream)
                contract = Maps(contract.takes, Record(ports, ports=True))
            name = facts.name if facts.knows_name else numbered([facts.name], taken)[0]
            slots[node] = replace(facts.slot, name=name, contract=contract)
        return slots

    def _part(self, draft: _Draft, is_source: bool = True) -> Part:
        if isinstance(draft, tuple):
            return Port(self._slots[draft[0]], draft[1])
        if isinstance(draft, Entry) and draft in self._borrowed:
            # A type that is taken from a variable may well be the one that another Input spells out.
            agreed = all(each == draft for each in self._borrowed)
            return self._written[0] if self._written else draft if agreed else _UNSEEN_ENTRY
        if not isinstance(draft, _Node):
            return draft
        is_guessed = is_source and draft.used_ports and not draft.facts.knows_ports
        return Port(self._slots[draft], _WHOLE) if is_guessed else self._slots[draft]


def _may_be_one(first: _Node, second: _Node) -> bool:
    alike = is_overlapping_types(erase_type(first.type), erase_type(second.type))
    return alike and not (first.is_new and second.is_new)


def _calls_class(call: nodes.CallExpr) -> bool:
    is_plain = not any(kind.is_star() for kind in call.arg_kinds)
    callee = call.callee.node if isinstance(call.callee, nodes.RefExpr) else None
    return is_plain and isinstance(callee, nodes.TypeInfo | nodes.TypeAlias)


def construct(ctx: FunctionContext, site: Site) -> Type:
    """The call of the class, or `super().__init__(...)` in a subclass."""
    call, stage, at = Arguments(ctx, site), stage_type(ctx.default_return_type), ctx.context
    name, knows_name = call.name("DAGPipeline", "name" if call.passes("name") else "pipeline_name")
    try:
        if (dag := call.expression("dag")) is None:
            raise Unreadable("its dict is among unpacked arguments")
        wiring = Wiring(dag, site)
    except Unreadable as unreadable:
        if unreadable.args:
            report_unverified(name, unreadable.args, at, site)
        return ctx.default_return_type
    checked = _checked(wiring, at, site)
    if stage is None:
        return ctx.default_return_type
    if checked is None:
        return remember(Facts.broken(name), stage, at, site)
    graph, output = checked
    if not wiring.knows_outputs:
        vague = Maps(graph.takes, Unknown(f"the outputs of {name} are not declared"))
        return remember(Facts.single(name, vague, knows_name, knows_ports=False), stage, at, site)
    facts = Facts(
        (Slot(name, graph),), knows_name, is_broken=any(each.is_broken for each in wiring.facts.values())
    )
    if call.has_type_arguments or stage.type.fullname != names.DAG:
        check_declared(facts, stage, at, site)
        return remember(facts, stage, at, site)
    vague_stage = stage.copy_modified(args=[wiring.input_type or ANY, ANY])
    return inferred(facts, vague_stage, output, ANY, at, site)


def _checked(wiring: Wiring, at: Context, site: Site) -> tuple[Graph, Schema] | None:
    try:
        graph = Graph(wiring.wires)
        whole = trace(Slot("", graph))
    except WiringError as error:
        site.report_error(error, at if error.wire is None else wiring.keys[error.wire])
        return None
    keys = {
        wire.destination: key
        for wire, key in zip(wiring.wires, wiring.keys, strict=True)
        if isinstance(wire.destination, Slot)
    }
    if not any(facts.is_broken for facts in wiring.facts.values()):
        for slot, edge in zip(graph.order, whole.inner, strict=False):
            report_edges([edge], wiring.facts[slot], keys[slot], site)
            report_unfed([edge], [slot], keys[slot], site)
    return graph, whole.output


def select_port(ctx: MethodContext, site: Site) -> Type:
    base = ctx.context.base if isinstance(ctx.context, nodes.IndexExpr) else None
    port = value_of(ctx.args[0][0], site) if ctx.args[0] else None
    _check_port(recall(base, ctx.type, site), port, ctx.context, site)
    return ctx.default_return_type


def make_port(ctx: FunctionContext, site: Site) -> Type:
    """`PipelineKey(stage, "name")`."""
    call = Arguments(ctx, site)
    if (unit := call.expression("unit")) is not None:
        _check_port(recall(unit, site.type_of(unit), site), call.value("key"), ctx.context, site)
    return ctx.default_return_type


def _check_port(facts: Facts | None, port: object, at: Context, site: Site) -> None:
    if facts is not None and facts.knows_ports and isinstance(port, str):
        try:
            require_port(facts.name, facts.contract.ports, port)
        except WiringError as error:
            site.report_error(error, at)
