"""What the variables of a module are assigned. mypy keeps one type for each, whatever it holds later."""

from functools import cached_property

from mypy import nodes
from mypy.nodes import Context, Expression, FuncItem, MemberExpr, MypyFile, NameExpr, RefExpr, Var
from mypy.server.subexpr import get_subexpressions

from typedflow.mypy import names
from typedflow.mypy.statements import Place, statements

# The daemon makes new `Var` objects for the same syntax tree, so variables go by name and line.
VariableKey = tuple[str, int]

_READERS = frozenset({"copy", "count", "get", "index", "items", "keys", "values"})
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


class Variables:
    def __init__(self, tree: MypyFile) -> None:
        self._tree = tree
        # Each assignment with its value, or None where that is no single expression.
        self._assignments: dict[VariableKey, list[tuple[Place, Expression | None]]] = {}
        self._targets: dict[Expression, list[NameExpr | MemberExpr]] = {}
        self._altered: list[Expression] = []
        self.assignments_and_returns: dict[tuple[int, int], nodes.AssignmentStmt | nodes.ReturnStmt] = {}
        for place in statements(tree.defs):
            if isinstance(statement := place.statement, nodes.AssignmentStmt | nodes.ReturnStmt):
                self.assignments_and_returns[statement.line, statement.column] = statement
            self._read(place)

    def _read(self, place: Place) -> None:
        match statement := place.statement:
            case nodes.AssignmentStmt() if not isinstance(statement.rvalue, nodes.TempNode):
                for target in statement.lvalues:
                    self._assign(target, statement.rvalue, place)
            case nodes.OperatorAssignmentStmt():
                self._assign(statement.lvalue, None, place)
            case nodes.ForStmt():
                self._assign(statement.index, None, place)
            case nodes.WithStmt():
                for target in filter(None, statement.target):
                    self._assign(target, None, place)
            case nodes.DelStmt():
                self._assign(statement.expr, None, place)
            case nodes.FuncDef():
                for argument in statement.arguments:
                    variable = argument.variable.fullname or argument.variable.name, argument.variable.line
                    self._assignments.setdefault(variable, []).append((place, None))

    def _assign(self, target: Expression, value: Expression | None, place: Place) -> None:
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
            self._assignments.setdefault(variable, []).append((place, value))
            if isinstance(target, MemberExpr):
                self._altered.append(target)
            if value is not None:
                self._targets.setdefault(value, []).append(target)

    def targets_of(self, value: Context) -> list[NameExpr | MemberExpr]:
        return self._targets.get(value, []) if isinstance(value, Expression) else []

    def place_of(self, target: Expression) -> Place:
        """Where a variable is first assigned."""
        return self._assignments[variable_of(target) or ("", 0)][0][0]

    def edited_attributes(self, value: Context) -> set[str]:
        """The attributes of a stage that are assigned or altered through the variable that holds it."""
        holders = set(map(variable_of, self.targets_of(value)))
        return {name for holder in holders for name in self._edited.get(holder, ())}

    def is_reassigned(self, reference: Expression) -> bool:
        variable = variable_of(reference)
        return (
            variable is not None and len(self._assignments.get(variable, ())) + (variable in self._walrus) > 1
        )

    def _value_of(self, reference: Expression, function: FuncItem | None) -> Expression | None:
        """What a plain variable certainly holds where `function` reads it."""
        variable = variable_of(reference)
        if variable is None or variable[0].startswith(".") or variable in self._walrus:
            return None
        assignments = self._assignments.get(variable, [])
        if len(assignments) > 1:
            # Only in straight-line code is the latest assignment the one that counts.
            first = assignments[0][0]
            if any(
                place.block is not first.block or place.function is not function for place, _ in assignments
            ):
                return None
            assignments = [each for each in assignments if (each[0].statement.end_line or 0) < reference.line]
        value = assignments[-1][1] if assignments else None
        return None if _is_container(value) and variable in self._mutated else value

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
        """Whether a chain is put behind another stage, or into a composite, in this module."""
        return chain in self._fed

    def follower_of(self, operand: Expression) -> Expression | None:
        """What stands behind `operand >>`."""
        return self._followers.get(operand)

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
        waiting = list(self._followers.values())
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
        return [value for _, value in self._assignments.get(variable, ()) if value] if variable else []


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
