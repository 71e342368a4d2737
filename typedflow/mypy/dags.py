"""`DAGPipeline(...)`, the outputs that it has, and `stage["name"]`."""

from mypy import nodes
from mypy.nodes import Context
from mypy.plugin import FunctionContext, MethodContext
from mypy.types import Type

from typedflow.mypy import names
from typedflow.mypy.assignments import check_declared
from typedflow.mypy.constructors import Call
from typedflow.mypy.declarations import as_stage
from typedflow.mypy.doubts import report_doubts, report_unverified
from typedflow.mypy.literals import value_of
from typedflow.mypy.memory import recall, remember
from typedflow.mypy.restoration import ANY
from typedflow.mypy.results import inferred
from typedflow.mypy.seen import Seen
from typedflow.mypy.site import Site
from typedflow.mypy.wiring import Illegible, Wiring
from typedflow.schema.contracts import Maps
from typedflow.schema.edges import Step, trace
from typedflow.schema.errors import WiringError
from typedflow.schema.graph import Graph
from typedflow.schema.nodes import Unknown
from typedflow.schema.wires import require_port


def construct(ctx: FunctionContext, site: Site) -> Type:
    """The call of the class, or `super().__init__(...)` in a subclass."""
    call, stage, at = Call(ctx, site), as_stage(ctx.default_return_type), ctx.context
    name, knows_name = call.name("DAGPipeline", "name" if call.passes("name") else "pipeline_name")
    try:
        if (dag := call.expression("dag")) is None:
            raise Illegible("its dict is among unpacked arguments")
        wiring = Wiring(dag, site)
    except Illegible as illegible:
        if illegible.args:
            report_unverified(name, illegible.args, at, site)
        return ctx.default_return_type
    graph = _checked(wiring, at, site)
    if stage is None:
        return ctx.default_return_type
    if graph is None:
        return remember(Seen.broken(name), stage, at, site)
    if not wiring.knows_outputs:
        vague = Maps(graph.takes, Unknown(f"the outputs of {name} are not declared"))
        return remember(Seen.single(name, vague, knows_name, knows_ports=False), stage, at, site)
    seen = Seen(
        (Step(name, graph),), knows_name, is_broken=any(each.is_broken for each in wiring.seen.values())
    )
    if call.has_type_arguments or stage.type.fullname != names.DAG:
        check_declared(seen, stage, at, site)
        return remember(seen, stage, at, site)
    vague_stage = stage.copy_modified(args=[wiring.input_type or ANY, ANY])
    return inferred(seen, vague_stage, trace(seen.step).output, ANY, at, site)


def _checked(wiring: Wiring, at: Context, site: Site) -> Graph | None:
    try:
        graph = Graph(wiring.wires)
        edges = trace(Step("", graph)).inner if site.lists_doubts else []
    except WiringError as error:
        site.report_error(error, at if error.wire is None else wiring.keys[error.wire])
        return None
    keys = {
        wire.destination: key
        for wire, key in zip(wiring.wires, wiring.keys, strict=True)
        if isinstance(wire.destination, Step)
    }
    if not any(seen.is_broken for seen in wiring.seen.values()):
        for step, edge in zip(graph.order, edges, strict=False):
            report_doubts([edge], wiring.seen[step], keys[step], site)
    return graph


def select_port(ctx: MethodContext, site: Site) -> Type:
    base = ctx.context.base if isinstance(ctx.context, nodes.IndexExpr) else None
    port = value_of(ctx.args[0][0], site) if ctx.args[0] else None
    _check_port(recall(base, ctx.type, site), port, ctx.context, site)
    return ctx.default_return_type


def make_port(ctx: FunctionContext, site: Site) -> Type:
    """`PipelineKey(stage, "name")`."""
    call = Call(ctx, site)
    if (unit := call.expression("unit")) is not None:
        _check_port(recall(unit, site.type_of(unit), site), call.value("key"), ctx.context, site)
    return ctx.default_return_type


def _check_port(seen: Seen | None, port: object, at: Context, site: Site) -> None:
    if seen is not None and seen.knows_ports and isinstance(port, str):
        try:
            require_port(seen.name, seen.contract.ports, port)
        except WiringError as error:
            site.report_error(error, at)
