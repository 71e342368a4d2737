"""What flows through each stage of a file, as the plugin found while it checked the edges."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mypy.nodes import Context, Decorator, Expression, RefExpr
from mypy.plugin import FunctionContext

from typedflow.lsp.descriptions import item_of
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.site import Site
from typedflow.mypy.translate.declarations import declarations_of, stage_type
from typedflow.schema.contracts import Maps
from typedflow.schema.edges import INPUT, Contract, Edge
from typedflow.schema.nodes import Record, Schema


class Passage(NamedTuple):
    """The way through one stage, which may be a whole chain."""

    facts: Facts
    first: Edge
    last: Edge
    # The place where it is connected, and so where its mistakes are reported.
    operand: Expression


def is_fed(edge: Edge) -> bool:
    """Whether all that reaches the stage is declared."""
    item = item_of(edge.produced)
    return not (isinstance(item, Record) and item.open)


class Flow:
    def __init__(self) -> None:
        self.edges: list[tuple[Contract, Edge]] = []
        # These go by the expression that is connected, and by the value or the function that it names.
        self._operands: dict[Context, tuple[Expression, Facts]] = {}
        self._ends: dict[Context, tuple[Edge, Edge]] = {}
        # For each call of a key stage, the arguments that name keys.
        self.key_arguments: dict[Expression, list[Expression]] = {}
        # By a key and its schema's identity: where the value comes from, and which stages have changed it.
        self._makers: dict[tuple[str, int], tuple[str, ...]] = {}
        self._kept: list[tuple[Contract, Edge]] = []

    def note(self, edges: Sequence[tuple[Contract, Edge]], site: Site) -> None:
        """Take in the edges that one hook has checked, and pair them with the stages that it came across."""
        self.edges += edges
        self.note_makers(edges)
        # A contract may be applied again, for another case of a condition or after a mistake.
        by_path: dict[int, dict[str, Edge]] = {}
        for contract, edge in edges:
            by_path.setdefault(id(contract), {}).setdefault(edge.path, edge)
        for operand, facts in dict(site.operands).items():
            firsts, lasts = (by_path.get(id(facts.parts[at].contract), {}) for at in (0, -1))
            first = next(iter(firsts.values()), None)
            ends = (first, next(iter(lasts.values()), first)) if first else None
            for place in _known_as(operand, facts, site):
                if place not in self._ends or (first and is_fed(first)):
                    self._operands[place] = operand, facts
                    self._ends |= {place: ends} if ends else {}
            # A stage that stands twice in a list has an edge for each time.
            if first and len(firsts) > 1:
                del firsts[first.path]

    def note_call(self, ctx: FunctionContext, site: Site) -> None:
        stage = stage_type(ctx.default_return_type)
        wanted = {name for each in declarations_of(stage) for name in each.key_parameters} if stage else ()
        if wanted and isinstance(ctx.context, Expression):
            given = zip(ctx.callee_arg_names, ctx.args, strict=True)
            arguments = (each for name, actuals in given if name in wanted for each in actuals)
            self.key_arguments[ctx.context] = list(map(site.origin_of, arguments))

    def passage_of(self, place: Context) -> Passage | None:
        if place not in self._operands:
            return None
        operand, facts = self._operands[place]
        ends = self._ends.get(place)
        # A stage under a condition, or in a chain without a source, is fed somewhere else.
        if ends is None or not is_fed(ends[0]):
            first, last = (self._fed_edge(facts.parts[at].contract) for at in (0, -1))
            ends = (first, last) if first and last else ends
        return Passage(facts, *ends, operand) if ends else None

    def passages(self) -> Iterator[Passage]:
        return filter(None, map(self.passage_of, self._operands))

    def _fed_edge(self, contract: Contract) -> Edge | None:
        return next((edge for each, edge in self.edges if each is contract and is_fed(edge)), None)

    def makers_of(self, key: str, value: Schema) -> tuple[str, ...]:
        return self._makers.get((key, id(value)), ())

    def note_makers(self, edges: Sequence[tuple[Contract, Edge]]) -> None:
        # They are kept, so that no other schema comes to have the identity of one of theirs.
        self._kept += edges
        for contract, edge in edges:
            self._follow_values(contract, edge)

    def _follow_values(self, contract: Contract, edge: Edge) -> None:
        before, after = item_of(edge.produced), edge.output
        earlier = before if isinstance(before, Record) else Record({})
        if edge.source == INPUT:
            for key, value in earlier.fields.items():
                self._makers.setdefault((key, id(value)), (f"from the input {earlier.name}".rstrip(),))
        if not isinstance(after, Record):
            return
        use = contract.use(earlier)
        sources = {target: source for source, target in use.moves}
        passes = contract.composite or (isinstance(contract, Maps) and contract.passes)
        for key, value in after.fields.items():
            old = earlier.fields.get(source := sources.get(key, key))
            makers = self.makers_of(source, old) if old else ()
            if old is None or (not passes and (key in use.gives or value != old)):
                makers = (*makers, edge.target) if makers else (f"made by {edge.target}",)
            self._makers.setdefault((key, id(value)), makers)


def _known_as(operand: Expression, facts: Facts, site: Site) -> list[Context]:
    if len(facts.parts) > 1:
        # Where a chain is written out, each of its stages speaks for itself.
        return [operand] if isinstance(operand, RefExpr) else []
    origin = site.origin_of(operand)
    function = origin.node if isinstance(origin, RefExpr) else None
    return [operand, function if isinstance(function, Decorator) else origin]
