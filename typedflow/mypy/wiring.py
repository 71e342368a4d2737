"""The dict of a DAG, read from the syntax tree into the schema's wires."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from mypy import nodes, types
from mypy.erasetype import erase_type
from mypy.literals import literal, literal_hash
from mypy.meet import is_overlapping_types
from mypy.nodes import Expression
from mypy.types import get_proper_type

from typedflow.mypy import names
from typedflow.mypy.declarations import as_stage
from typedflow.mypy.hints import hinted_schema, hinted_type
from typedflow.mypy.literals import UNSEEN, value_of
from typedflow.mypy.memory import recall
from typedflow.mypy.seen import Seen
from typedflow.mypy.site import Site
from typedflow.schema.composites import numbered
from typedflow.schema.contracts import Maps
from typedflow.schema.edges import Step
from typedflow.schema.nodes import Record, Unknown
from typedflow.schema.wires import Entry, Exit, Part, Port, Stray, Wire

# The port that stands for all the outputs of a stage whose ports are not known.
_WHOLE = "*"
_UNSEEN_ENTRY = Entry(Unknown("the type of the Input is a variable"))
_FUNCTIONS = (nodes.FuncDef, nodes.Decorator)


class Illegible(Exception):
    """The graph is put together in a way that cannot be followed. Without a reason, it has been reported."""


@dataclass(eq=False)
class _Node:
    seen: Seen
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
        self._steps = self._named_steps()
        self.seen = {step: node.seen for node, step in self._steps.items()}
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
            raise Illegible("its dict is not written out, or is changed afterwards")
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
            raise Illegible("the name of a stream is no literal")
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
        elif isinstance(origin, nodes.IndexExpr) and as_stage(site.type_of(origin.base)):
            return self._port(origin.base, origin.index)
        if isinstance(typ, types.FunctionLike) and typ.is_type_obj():
            return Stray(f"The class {typ.type_object().name}")
        if isinstance(origin, nodes.StrExpr | nodes.IntExpr):
            return Stray(repr(origin.value))
        return self._node(expression)

    def _entry(self, hint: Expression) -> Entry:
        site = self._site
        written = hinted_type(hint, site)
        if isinstance(hint, nodes.MemberExpr) and hint.name == "input_type":
            seen = recall(hint.expr, site.type_of(hint.expr), site)
            entry = Entry(seen.contract.takes) if seen else _UNSEEN_ENTRY
        else:
            self.input_type = self.input_type or written
            entry = Entry(hinted_schema(hint, site))
        is_written = written is not None or isinstance(hint, nodes.DictExpr)
        (self._written if is_written else self._borrowed).append(entry)
        return entry

    def _port(self, stage: Expression, name: Expression) -> tuple[_Node, str]:
        node, port = self._node(stage), self._string(name)
        if node.seen.knows_ports and port not in (node.seen.contract.ports or ()):
            raise Illegible
        node.used_ports.add(port)
        return node, port

    def _node(self, expression: Expression) -> _Node:
        site, identity = self._site, self._identity(expression)
        if identity not in self._nodes:
            typ, origin = site.type_of(expression), site.origin_of(expression)
            seen = recall(expression, typ, site)
            is_function = isinstance(origin, nodes.RefExpr) and isinstance(origin.node, _FUNCTIONS)
            is_new = origin in site.made or isinstance(origin, nodes.LambdaExpr) or is_function
            # Two calls of one function may give one stage, or two.
            if seen is None or (identity is expression and not is_new):
                raise Illegible(
                    f"what stands on line {expression.line} cannot be told apart from its other stages"
                )
            self._nodes[identity] = _Node(seen, typ, is_new)
        return self._nodes[identity]

    def _require_no_aliases(self, fed: set[_Node]) -> None:
        """A stage that seems to have no feed may be one that has, reached through another variable."""
        for node in (each for each in self._nodes.values() if each not in fed):
            if any(_may_be_one(node, other) for other in fed):
                raise Illegible(f"{node.seen.name} cannot be told apart from its other stages")

    def _spread(self, key: _Draft, value: _Draft | dict[str, _Draft]) -> _Draft | dict[str, _Draft]:
        """`Output()` takes all outputs of a stage, even if their names are not known."""
        if key != Exit(None) or not isinstance(value, _Node) or value.seen.knows_ports:
            return value
        self.knows_outputs = False
        value.used_ports.add(_WHOLE)
        return {f"{_WHOLE}{id(value)}": value}

    def _named_steps(self) -> dict[_Node, Step]:
        # Only names that are certain may clash.
        taken = {node.seen.name: 1 for node in self._nodes.values() if node.seen.knows_name}
        steps: dict[_Node, Step] = {}
        for node in self._nodes.values():
            seen, contract = node.seen, node.seen.contract
            if node.used_ports and not seen.knows_ports:
                stream = Unknown(f"the outputs of {seen.name} are not declared")
                ports = dict.fromkeys([*sorted(node.used_ports), _WHOLE], stream)
                contract = Maps(contract.takes, Record(ports, ports=True))
            steps[node] = Step(seen.name if seen.knows_name else numbered([seen.name], taken)[0], contract)
        return steps

    def _part(self, draft: _Draft, is_source: bool = True) -> Part:
        if isinstance(draft, tuple):
            return Port(self._steps[draft[0]], draft[1])
        if isinstance(draft, Entry) and draft in self._borrowed:
            # A type that is taken from a variable may well be the one that another Input spells out.
            agreed = all(each == draft for each in self._borrowed)
            return self._written[0] if self._written else draft if agreed else _UNSEEN_ENTRY
        if not isinstance(draft, _Node):
            return draft
        is_guessed = is_source and draft.used_ports and not draft.seen.knows_ports
        return Port(self._steps[draft], _WHOLE) if is_guessed else self._steps[draft]


def _may_be_one(first: _Node, second: _Node) -> bool:
    alike = is_overlapping_types(erase_type(first.type), erase_type(second.type))
    return alike and not (first.is_new and second.is_new)


def _calls_class(call: nodes.CallExpr) -> bool:
    is_plain = not any(kind.is_star() for kind in call.arg_kinds)
    callee = call.callee.node if isinstance(call.callee, nodes.RefExpr) else None
    return is_plain and isinstance(callee, nodes.TypeInfo | nodes.TypeAlias)
