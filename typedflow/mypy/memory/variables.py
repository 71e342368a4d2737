"""What the variables of a module are assigned. mypy keeps one type for each, whatever it holds later."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from mypy import nodes
from mypy.nodes import Context, Expression, FuncItem, MemberExpr, MypyFile, NameExpr, RefExpr, Var
from mypy.server.subexpr import get_subexpressions
from mypy.types import AnyType, Instance, get_proper_type

from typedflow.mypy import names
from typedflow.mypy.statements import PlacedStatement, statements

# The daemon makes new `Var` objects for the same syntax tree, so variables go by name and line.
VariableKey = tuple[str, int]
_Position = tuple[int, int]

_READERS = frozenset({"copy", "count", "get", "index", "items", "keys", "values"})
_WRITERS = frozenset({"clear", "pop", "popitem", "setdefault", "update"})
_DISPLAYS = (nodes.ListExpr, nodes.SetExpr, nodes.TupleExpr)


def variable_of(expression: Expression) -> VariableKey | None:
    """Attributes go by their name alone, since any subclass may assign them."""
    if not isinstance(expression, RefExpr):
        return None
    node = expression.node
    if isinstance(node, Var) and not node.info:
        return node.fullname or node.name, node.line
    if isinstance(expression, NameExpr | MemberExpr) and (node is None or isinstance(node, Var)):
        return f".{expression.name}", 0
    return None


class Assignment(NamedTuple):
    place: PlacedStatement
    # None where that is no single expression.
    value: Expression | None
    # What a loop takes the variable's values from.
    iterable: Expression | None = None

    @property
    def end(self) -> _Position:
        statement = self.place.statement
        return _end(statement.expr if isinstance(statement, nodes.ForStmt) else statement)

    def governs(self, position: _Position) -> bool:
        """Whether every way to a later position leads through it."""
        statement = self.place.statement
        block = statement.body.body if isinstance(statement, nodes.ForStmt) else self.place.block
        return position <= max(map(_end, block))


class Variables:
    def __init__(self, tree: MypyFile) -> None:
        self._tree = tree
        self._assignments: dict[VariableKey, list[Assignment]] = {}
        # The values that are assigned or returned as a stage with a declared input.
        self._declared: list[Expression] = []
        self._loops: list[nodes.Statement] = []
        # The calls that stand for their effect alone.
        self.commands: list[nodes.CallExpr] = []
        self._targets: dict[Expression, list[NameExpr | MemberExpr]] = {}
        self._altered: list[Expression] = []
        self.assignments_and_returns: dict[tuple[int, int], nodes.AssignmentStmt | nodes.ReturnStmt] = {}
        for place in statements(tree.defs):
            if isinstance(statement := place.statement, nodes.AssignmentStmt | nodes.ReturnStmt):
                self.assignments_and_returns[statement.line, statement.column] = statement
                self._declared += _declared_stages(statement, place.function)
            self._read(place)

    def _read(self, place: PlacedStatement) -> None:
        match statement := place.statement:
            case nodes.AssignmentStmt() if not isinstance(statement.rvalue, nodes.TempNode):
                for target in statement.lvalues:
                    self._assign(target, statement.rvalue, place)
            case nodes.OperatorAssignmentStmt():
                self._assign(statement.lvalue, None, place)
            case nodes.ForStmt():
                self._loops.append(statement)
                for target, iterable in _unzipped(statement.index, statement.expr):
                    self._assign(target, None, place, iterable)
            case nodes.WhileStmt():
                self._loops.append(statement)
            case nodes.ExpressionStmt(expr=nodes.CallExpr() as call):
                self.commands.append(call)
            case nodes.WithStmt():
                for target in filter(None, statement.target):
                    self._assign(target, None, place)
            case nodes.DelStmt():
                self._assign(statement.expr, None, place)
            case nodes.FuncDef():
                for argument in statement.arguments:
                    variable = argument.variable.fullname or argument.variable.name, argument.variable.line
                    self._assignments.setdefault(variable, []).append(Assignment(place, None))

    def _assign(
        self,
        target: Expression,
        value: Expression | None,
        place: PlacedStatement,
        iterable: Expression | None = None,
    ) -> None:
        if isinstance(target, nodes.TupleExpr | nodes.ListExpr):
            values = value.items if isinstance(value, nodes.TupleExpr | nodes.ListExpr) else []
            starred = any(isinstance(each, nodes.StarExpr) for each in (*target.items, *values))
            paired = len(values) == len(target.items) and not starred
            for position, item in enumerate(target.items):
                self._assign(item, values[position] if paired else None, place)
        elif isinstance(target, nodes.StarExpr):
            self._assign(target.expr, None, place)
        elif isinstance(target, nodes.IndexExpr):
            self._altered.append(_container_of(target))
        elif isinstance(target, NameExpr | MemberExpr) and (variable := variable_of(target)):
            self._assignments.setdefault(variable, []).append(Assignment(place, value, iterable))
            if isinstance(target, MemberExpr):
                self._altered.append(target)
            if value is not None:
                self._targets.setdefault(value, []).append(target)

    def targets_of(self, value: Context) -> list[NameExpr | MemberExpr]:
        return self._targets.get(value, []) if isinstance(value, Expression) else []

    def place_of(self, target: Expression) -> PlacedStatement:
        """Where a variable is first assigned."""
        return self._assignments[variable_of(target) or ("", 0)][0].place

    def edited_attributes(self, value: Context) -> set[str]:
        """The attributes of a stage that are assigned or altered through the variable that holds it."""
        holders = set(map(variable_of, self.targets_of(value)))
        return {name for holder in holders for name in self._edited.get(holder, ())}

    def is_reassigned(self, reference: Expression) -> bool:
        variable = variable_of(reference)
        return (
            variable is not None and len(self._assignments.get(variable, ())) + (variable in self._walrus) > 1
        )

    def writes_to(self, reference: Expression) -> list[Context]:
        """Where a record or a tensor is visibly changed, through its variable or through a second name."""
        variable = variable_of(reference)
        views = (
            targets
            for value, targets in self._targets.items()
            if variable_of(_container_of(value)) == variable
        )
        holders = {variable, *(variable_of(target) for targets in views for target in targets)}
        return [write for holder in holders for write in self._writes.get(holder, ())]

    def iterable_of(self, reference: Expression) -> Expression | None:
        """What the variable of a comprehension runs through."""
        variable = variable_of(reference)
        return self._comprehended.get(variable) if variable else None

    def assignment_of(
        self, reference: Expression, function: FuncItem | None, writes: Sequence[Context] = ()
    ) -> Assignment | None:
        """The one that certainly counts where `function` reads a variable, with none of `writes` since."""
        variable = variable_of(reference)
        if variable is None or variable[0].startswith(".") or variable in self._walrus:
            return None
        assignments = self._assignments.get(variable, [])
        if len(assignments) == 1 and not writes:
            return assignments[0]
        here = _start(reference)
        earlier = [each for each in assignments if each.end <= here]
        if not earlier or any(each.place.function is not function for each in assignments):
            return None
        latest = earlier[-1]
        # A loop that was entered since then may come back here from its end.
        entered = (loop for loop in self._loops if latest.end <= _start(loop) <= here)
        reach = max([here, *map(_end, entered)])
        changes = [*(each.end for each in assignments), *map(_start, writes)]
        is_certain = latest.governs(here) and not any(latest.end < each <= reach for each in changes)
        return latest if is_certain else None

    def _value_of(self, reference: Expression, function: FuncItem | None) -> Expression | None:
        assignment = self.assignment_of(reference, function)
        value = assignment.value if assignment else None
        return None if _is_container(value) and variable_of(reference) in self._mutated else value

    def origin_of(self, expression: Expression, function: FuncItem | None) -> Expression:
        """The expression at the far end of a row of variables."""
        seen = {expression}
        while (value := self._value_of(expression, function)) is not None and value not in seen:
            seen.add(expression := value)
        analyzed = expression.analyzed if isinstance(expression, nodes.CallExpr) else None
        return analyzed if isinstance(analyzed, nodes.DictExpr) else expression

    def is_replaced_later(self, value: Context) -> bool:
        """Whether mypy infers from this value the type of something that later takes other values."""
        return value in self._replaced

    def is_fed(self, chain: Context) -> bool:
        """Whether a chain is put behind another stage, into a composite or under a declared input."""
        return chain in self._fed

    def follower_of(self, operand: Expression) -> Expression | None:
        """What stands behind `operand >>`."""
        return self._followers.get(operand)

    def leader_of(self, operand: Expression) -> Expression | None:
        """What stands before `>> operand`."""
        return self._leaders.get(operand)

    def shift_after(self, operand: Expression) -> Expression:
        """The whole of `operand >> follower`."""
        return next(each for each in self._expressions if getattr(each, "left", None) is operand)

    @property
    def operands(self) -> set[Expression]:
        """All that stand beside a `>>`."""
        return {*self._followers, *self._leaders}

    @cached_property
    def _leaders(self) -> dict[Expression, Expression]:
        return {right: left for left, right in self._followers.items()}

    @cached_property
    def _followers(self) -> dict[Expression, Expression]:
        shifts = (each for each in self._expressions if isinstance(each, nodes.OpExpr) and each.op == ">>")
        return {each.left: each.right for each in shifts}

    @cached_property
    def _expressions(self) -> list[Expression]:
        return get_subexpressions(self._tree)

    @cached_property
    def _walrus(self) -> set[VariableKey | None]:
        return {
            variable_of(each.target) for each in self._expressions if isinstance(each, nodes.AssignmentExpr)
        }

    @cached_property
    def _comprehended(self) -> dict[VariableKey | None, Expression | None]:
        return {
            variable_of(target): iterable
            for each in self._expressions
            if isinstance(each, nodes.GeneratorExpr | nodes.DictionaryComprehension)
            for loop in zip(each.indices, each.sequences, strict=True)
            for target, iterable in _unzipped(*loop)
        }

    @cached_property
    def _writes(self) -> dict[VariableKey | None, list[Context]]:
        # By torch's convention, a method such as `squeeze_` works in place.
        methods = (each for each in self._expressions if isinstance(each, MemberExpr))
        written = (
            _container_of(each.expr) for each in methods if each.name in _WRITERS or each.name.endswith("_")
        )
        writes: dict[VariableKey | None, list[Context]] = {}
        for each in (*self._altered, *written):
            writes.setdefault(variable_of(each), []).append(each)
        return writes

    @cached_property
    def _mutated(self) -> set[VariableKey | None]:
        return set(map(variable_of, self._exposed))

    @cached_property
    def _edited(self) -> dict[VariableKey | None, set[str]]:
        edited: dict[VariableKey | None, set[str]] = {}
        for each in self._exposed:
            if isinstance(each, MemberExpr):
                edited.setdefault(variable_of(each.expr), set()).add(each.name)
        return edited

    @cached_property
    def _exposed(self) -> list[Expression]:
        """What is written to, or handed to something that could write to them."""
        exposed = [*self._altered, *self._targets]
        for each in self._expressions:
            if isinstance(each, MemberExpr) and each.name not in _READERS:
                exposed.append(_container_of(each.expr))
            elif isinstance(each, _DISPLAYS):
                exposed += each.items
            elif isinstance(each, nodes.DictExpr) and each in self._targets:
                exposed += [value for key, value in each.items if key is not None]
            elif isinstance(each, nodes.CallExpr) and not _only_reads(each.callee):
                exposed += [
                    arg for arg, kind in zip(each.args, each.arg_kinds, strict=True) if not kind.is_star()
                ]
        return exposed

    @cached_property
    def _replaced(self) -> set[Expression]:
        waiting = [
            value
            for value, targets in self._targets.items()
            if any(map(self.is_reassigned, targets))
            or (_is_container(value) and any(variable_of(target) in self._mutated for target in targets))
        ]
        return self._closure(waiting, through_operands=False)

    @cached_property
    def _fed(self) -> set[Expression]:
        waiting = [*self._followers.values(), *self._declared]
        for each in self._expressions:
            if isinstance(each, nodes.CallExpr) and _composes(each.callee):
                waiting += each.args
        return self._closure(waiting, through_operands=True)

    def _closure(self, waiting: list[Expression], through_operands: bool) -> set[Expression]:
        """The expressions, with all that they are put together from."""
        found: set[Expression] = set()
        while waiting:
            if (each := waiting.pop()) in found:
                continue
            found.add(each)
            if isinstance(each, _DISPLAYS):
                waiting += each.items
            elif isinstance(each, nodes.DictExpr):
                waiting += [part for item in each.items for part in item if part is not None]
            elif isinstance(each, nodes.ConditionalExpr):
                waiting += [each.if_expr, each.else_expr]
            elif through_operands:
                waiting += self._operands(each)
        return found

    def _operands(self, expression: Expression) -> list[Expression]:
        if isinstance(expression, nodes.OpExpr):
            return [expression.left]
        if isinstance(expression, nodes.CallExpr) and isinstance(expression.callee, MemberExpr):
            return [expression.callee.expr]
        variable = variable_of(expression)
        return [each.value for each in self._assignments.get(variable, ()) if each.value] if variable else []


def _start(node: Context) -> _Position:
    return node.line, node.column


def _end(node: Context) -> _Position:
    return node.end_line or node.line, node.end_column or 0


def _declared_stages(
    statement: nodes.AssignmentStmt | nodes.ReturnStmt, function: FuncItem | None
) -> list[Expression]:
    value: Expression | None
    if isinstance(statement, nodes.AssignmentStmt):
        value, annotation = statement.rvalue, statement.type if statement.unanalyzed_type else None
    else:
        value, annotation = statement.expr, getattr(function and function.type, "ret_type", None)
    stage = get_proper_type(annotation)
    if value is None or not isinstance(stage, Instance) or stage.type.fullname not in names.KINDS:
        return []
    return [] if isinstance(get_proper_type(stage.args[0]), AnyType) else [value]


def _unzipped(target: Expression, iterable: Expression) -> list[tuple[Expression, Expression | None]]:
    """The variables of a loop, each with what it runs through, seen through `enumerate` and `zip`."""
    match target, iterable:
        case nodes.TupleExpr(items=[count, item]), nodes.CallExpr(
            callee=RefExpr(fullname="builtins.enumerate"), args=[inner, *_]
        ):
            return [(count, None), *_unzipped(item, inner)]
        case nodes.TupleExpr(items=items), nodes.CallExpr(
            callee=RefExpr(fullname="builtins.zip"), args=args
        ) if iterable.arg_kinds[: len(items)] == [nodes.ARG_POS] * len(items):
            return [pair for each in zip(items, args, strict=False) for pair in _unzipped(*each)]
    return [(target, iterable)]


def _container_of(part: Expression) -> Expression:
    """A write to `groups["a"]["b"]` alters `groups`."""
    return _container_of(part.base) if isinstance(part, nodes.IndexExpr) else part


def _is_container(value: Expression | None) -> bool:
    value = value.analyzed if isinstance(value, nodes.CallExpr) else value
    return isinstance(value, nodes.ListExpr | nodes.SetExpr | nodes.DictExpr)


def _composes(callee: Expression) -> bool:
    node = callee.info if isinstance(callee, nodes.SuperExpr) else _named_by(callee)
    return isinstance(node, nodes.TypeInfo) and node.has_base(names.COMPOSITE)


def _only_reads(callee: Expression) -> bool:
    node = _named_by(callee)
    is_builtin = node is not None and node.fullname.startswith("builtins.")
    return (
        is_builtin
        or isinstance(node, nodes.TypeInfo | nodes.TypeAlias)
        or isinstance(callee, nodes.SuperExpr)
    )


def _named_by(callee: Expression) -> nodes.SymbolNode | None:
    callee = callee.base if isinstance(callee, nodes.IndexExpr) else callee
    return callee.node if isinstance(callee, RefExpr) else None
