"""What stops no pipeline: unverified edges, which are reported on request, and unfed optional keys."""

from collections.abc import Iterable, Iterator, Sequence

from mypy.nodes import Context, Expression, OpExpr
from mypy.types import AnyType, Type, get_proper_type

from typedflow.mypy import codes
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.site import Site
from typedflow.schema.contracts import samples_of
from typedflow.schema.edges import Contract, Edge, Slot, unfed_warnings
from typedflow.schema.nodes import ANY_RECORD, OBJECT

_ANNOTATE = "Annotate what makes it"
AFTER_ANY = f"the type of the stage before is Any, so no edge of this chain is checked. {_ANNOTATE}"
BEFORE_ANY = f"the type of the next stage is Any, so no later edge is checked. {_ANNOTATE}"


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
            report_unverified(edge.where, edge.unverified, at, site)


def report_unfed(edges: Iterable[Edge], parts: Iterable[Slot], at: Context, site: Site) -> None:
    for message in unfed_warnings(edges, parts):
        site.report(message, at, codes.UNFED)


def report_untyped_operands(facts: Facts, expression: Expression, site: Site) -> None:
    """mypy asks no plugin about `>>` with an operand of type `Any`, so its other operand looks for one."""
    if not site.lists_unverified:
        return
    leader, follower = site.variables.leader_of(expression), site.variables.follower_of(expression)
    # A leader that is a chain has been reported where it became `Any`.
    if leader and not isinstance(leader, OpExpr) and is_any(site.checker.lookup_type_or_none(leader)):
        report_unverified(facts.parts[0].name, [AFTER_ANY], leader, site)
    if follower and is_any(site.rough_type_of(follower, site.instance(OBJECT))):
        report_unverified(facts.parts[-1].name, [BEFORE_ANY], follower, site)


def is_any(typ: Type | None) -> bool:
    return isinstance(get_proper_type(typ), AnyType)


def _entrance(edge: Edge) -> Iterator[Edge]:
    yield edge
    if edge.inner and not edge.unverified:
        yield from _entrance(edge.inner[0])


def report_unverified(where: str, reasons: Sequence[str], at: Context, site: Site) -> None:
    first, *others = dict.fromkeys(reasons)
    site.report("\n".join([f"{where}: not verified: {first}", *others]), at, codes.UNVERIFIED)
