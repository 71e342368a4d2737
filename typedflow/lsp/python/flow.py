"""What flows through each stage of a file, as the plugin found while it checked the edges."""

from collections.abc import Sequence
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

    @property
    def is_fed(self) -> bool:
        """Whether all that reaches it is declared."""
        return not getattr(item_of(self.first.produced), "open", False)


class Flow:
    def __init__(self) -> None:
        self.edges: list[tuple[Contract, Edge]] = []
        # By the expression that is connected, and by the value or the function that it is the name of.
        self.passages: dict[Context, Passage] = {}
        # For each call of a key stage, the arguments that name keys.
        self.key_arguments: dict[Expression, list[Expression]] = {}
        # The stages that a value has gone through, by its key and its schema's identity.
        self._makers: dict[tuple[str, int], tuple[str, ...]] = {}
        self._kept: list[tuple[Contract, Edge]] = []

    def note(self, edges: Sequence[tuple[Contract, Edge]], site: Site) -> None:
        """Take in the edges that one hook has checked, and pair them with the stages that it came across."""
        self.edges += edges
        # A contract may be applied again, for another case of a condition or after a mistake.
        by_contract: dict[int, dict[str, Edge]] = {}
        for contract, edge in edges:
            by_contract.setdefault(id(contract), {}).setdefault(edge.path, edge)
        self.note_makers(edges)
        for operand, facts in dict(site.operands).items():
            ends = (by_contract.get(id(facts.parts[at].contract), {}) for at in (0, -1))
            first, last = (list(each.values()) for each in ends)
            if first and (len(facts.parts) == 1 or isinstance(operand, RefExpr)):
                passage = Passage(facts, first[0], (last or first)[0], operand)
                self._keep(passage, site)
                if len(first) > 1:
                    del by_contract[id(facts.parts[0].contract)][first[0].path]

    def _keep(self, passage: Passage, site: Site) -> None:
        origin = site.origin_of(passage.operand)
        is_function = isinstance(origin, RefExpr) and isinstance(origin.node, Decorator)
        named = origin.node if is_function and isinstance(origin, RefExpr) and origin.node else origin
        for place in (passage.operand, named):
            if passage.is_fed or place not in self.passages:
                self.passages[place] = passage

    def note_call(self, ctx: FunctionContext, site: Site) -> None:
        stage = stage_type(ctx.default_return_type)
        wanted = {name for each in declarations_of(stage) for name in each.key_parameters} if stage else ()
        if wanted and isinstance(ctx.context, Expression):
            given = zip(ctx.callee_arg_names, ctx.args, strict=True)
            arguments = (each for name, actuals in given if name in wanted for each in actuals)
            self.key_arguments[ctx.context] = list(map(site.origin_of, arguments))

    def passage_of(self, place: Context) -> Passage | None:
        """A chain that starts with a key stage shows its keys only where it gets its source."""
        passage = self.passages.get(place)
        if passage is None or passage.is_fed:
            return passage
        first, last = (self._fed_edge(passage.facts.parts[at].contract) for at in (0, -1))
        return passage._replace(first=first, last=last) if first and last else passage

    def _fed_edge(self, contract: Contract) -> Edge | None:
        applied = (edge for each, edge in self.edges if each is contract)
        return next((edge for edge in applied if not getattr(item_of(edge.produced), "open", False)), None)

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
                self._makers.setdefault((key, id(value)), (f"the input {earlier.name}".rstrip(),))
        if not isinstance(after, Record):
            return
        written = contract.use(earlier).gives
        passes = contract.composite or (isinstance(contract, Maps) and contract.passes)
        for key, value in after.fields.items():
            makers = self.makers_of(key, earlier.fields[key]) if key in earlier.fields else ()
            if key not in earlier.fields or (not passes and (key in written or value != earlier.fields[key])):
                makers = (*makers, edge.target)
            self._makers.setdefault((key, id(value)), makers)
