"""The unverified edges, which stop no pipeline and are reported on request."""

from collections.abc import Iterator, Sequence

from mypy.nodes import Context, Expression, OpExpr
from mypy.types import AnyType, Type, get_proper_type

from typedflow.mypy import codes
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.site import Site
from typedflow.schema.contracts import samples_of
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.nodes import ANY_RECORD, OBJECT


def lacks_source(contract: Contract) -> bool:
    """Whether it starts from a record of which nothing is declared, as a key stage does."""
    return contract.assumes in (ANY_RECORD, samples_of(ANY_RECORD))


def awaits_source(contract: Contract, expression: Context, site: Site) -> bool:
    """Its edges may yet be verified, and are reported where it gets its source if they are not."""
    return lacks_source(contract) and site.variables.is_fed(expression)


def report_edges(edges: Sequence[Edge], target: Facts, at: Context, site: Site) -> None:
    """`edges` lead to the parts of `target`."""
    if not edges or target.is_broken or not site.lists_unverified:
        return
    # A composite with a declared input has had its inner edges reported where it was made.
    inside = lacks_source(target.parts[0].contract)
    for edge in (inner for outer in edges for inner in outer.walk()) if inside else _entrance(edges[0]):
        if edge.unverified:
            report_unverified(f"{edge.source} -> {edge.path or edge.target}", edge.unverified, at, site)


def report_untyped_operands(facts: Facts, expression: Expression, site: Site) -> None:
    """mypy asks no plugin about `>>` with an operand of type `Any`, so its other operand looks for one."""
    if not site.lists_unverified:
        return
    leader, follower = site.variables.leader_of(expression), site.variables.follower_of(expression)
    # A leader that is a chain has been reported where it became `Any`.
    if leader and not isinstance(leader, OpExpr) and _is_any(site.checker.lookup_type_or_none(leader)):
        reason = "the type of the stage before is Any, so no edge of this chain is checked"
        report_unverified(facts.parts[0].name, [reason], leader, site)
    if follower and _is_any(site.rough_type_of(follower, site.instance(OBJECT))):
        reason = "the type of the next stage is Any, so no later edge is checked"
        report_unverified(facts.parts[-1].name, [reason], follower, site)


def _is_any(typ: Type | None) -> bool:
    return isinstance(get_proper_type(typ), AnyType)


def _entrance(edge: Edge) -> Iterator[Edge]:
    yield edge
    if edge.inner and not edge.unverified:
        yield from _entrance(edge.inner[0])


def report_unverified(where: str, reasons: Sequence[str], at: Context, site: Site) -> None:
    first, *others = dict.fromkeys(reasons)
    site.report("\n".join([f"{where}: not verified: {first}", *others]), at, codes.UNVERIFIED)
