"""mypy has no hook for a class body, an assignment or a return, so a call that has one is put beside them."""

from mypy import nodes, types
from mypy.plugin import AnalyzeTypeContext, ClassDefContext
from mypy.semanal import SemanticAnalyzer
from mypy.typeanal import TypeAnalyser

from typedflow.mypy.statements import Place, statements

# The names of the functions that the probes call. No real function can have them.
CLASS = "typedflow class"
DECLARED = "typedflow declared"
SHARED = "typedflow shared"


def probe_class(ctx: ClassDefContext) -> None:
    body = ctx.cls.defs.body
    if CLASS not in map(_name_of, body):
        body.append(_probe(CLASS, ctx.cls, ctx.api.named_type("builtins.function")))


def probe_annotation(ctx: AnalyzeTypeContext) -> None:
    """An annotation names a kind of stage: probe its assignment, or its function's returns."""
    semanal = ctx.api.api if isinstance(ctx.api, TypeAnalyser) else None
    if not isinstance(semanal, SemanticAnalyzer):
        return
    fallback = semanal.named_type("builtins.function")
    match subject := semanal.statement:
        case nodes.AssignmentStmt() if subject.unanalyzed_type and not isinstance(
            subject.rvalue, nodes.TempNode
        ):
            scope = (
                semanal.function_stack[-1].body.body if semanal.function_stack else semanal.cur_mod_node.defs
            )
            blocks = (
                [scope]
                if subject in scope
                else [p.block for p in statements(scope) if p.statement is subject]
            )
            # The block is being walked, so only what comes later in it may move.
            for block in blocks:
                _insert(block, block.index(subject) + 1, _probe(DECLARED, subject, fallback))
        case nodes.FuncDef():
            for place in list(statements(subject.body.body, subject)):
                if isinstance(place.statement, nodes.ReturnStmt) and place.function is subject:
                    _insert(
                        place.block,
                        place.block.index(place.statement),
                        _probe(DECLARED, place.statement, fallback),
                    )


def probe_shared(place: Place, fallback: types.Instance) -> None:
    """A stage is being assigned to a variable that other modules can read."""
    _insert(place.block, place.block.index(place.statement) + 1, _probe(SHARED, place.statement, fallback))


def _insert(block: list[nodes.Statement], position: int, probe: nodes.Statement) -> None:
    """Only once, though mypy comes by several times."""
    mark = (_name_of(probe), probe.line, probe.column)
    neighbours = block[max(position - 1, 0) : position + 2]
    if all((_name_of(each), each.line, each.column) != mark for each in neighbours):
        block.insert(position, probe)


def _probe(name: str, subject: nodes.Context, fallback: types.Instance) -> nodes.Statement:
    function = types.CallableType([], [], [], types.NoneType(), fallback, name=name)
    call = nodes.CallExpr(nodes.TempNode(function, context=subject), [], [], [])
    probe = nodes.ExpressionStmt(call)
    call.set_line(subject)
    probe.set_line(subject)
    return probe


def _name_of(statement: nodes.Statement) -> str | None:
    match statement:
        case nodes.ExpressionStmt(expr=nodes.CallExpr(callee=nodes.TempNode(type=function))):
            return getattr(function, "name", None)
    return None
