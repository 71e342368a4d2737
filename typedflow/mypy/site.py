"""The place in a program where a hook runs: what can be looked up from there, and how to report."""

from functools import cached_property

from mypy.checker import TypeChecker
from mypy.errorcodes import ErrorCode
from mypy.lookup import lookup_fully_qualified
from mypy.nodes import CallExpr, Context, Expression, MypyFile, RefExpr, TypeInfo
from mypy.server.subexpr import get_subexpressions
from mypy.server.trigger import make_trigger
from mypy.types import Instance, Type, UnionType, get_proper_type

from typedflow.mypy import codes, names
from typedflow.mypy.internals import report_unwatched
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.memory.variables import Variables
from typedflow.schema.errors import WiringError


class ModuleMemory:
    """What the plugin remembers of one syntax tree."""

    def __init__(self, tree: MypyFile, earlier: "ModuleMemory | None" = None) -> None:
        self._tree = tree
        self.statements = tree.defs
        # What each constructor call and each `>>` has made.
        self.made: dict[Expression, Facts] = {}
        if earlier and earlier.made:
            # The daemon lists a module's statements anew after an edit, and may then check only a function.
            kept = earlier.made.keys() & get_subexpressions(tree)
            self.made = {expression: earlier.made[expression] for expression in kept}

    @cached_property
    def variables(self) -> Variables:
        """Hooks run in many a library's modules, and find nothing there to follow."""
        return Variables(self._tree)


class Site:
    def __init__(self, checker: TypeChecker, modules: dict[str, ModuleMemory]) -> None:
        self.checker = checker
        tree = checker.tree
        module = modules.get(tree.fullname)
        if module is None or module.statements is not tree.defs:
            module = modules[tree.fullname] = ModuleMemory(tree, module)
        self._module = module
        self.made = module.made
        # The stages that this hook has come across, for the language server.
        self.operands: list[tuple[Expression, Facts]] = []

    @property
    def variables(self) -> Variables:
        return self._module.variables

    def origin_of(self, expression: Expression) -> Expression:
        origin = self.variables.origin_of(expression, self.checker.scope.current_function())
        if origin is not expression:
            self.depend_on_names_in(origin)
        return origin

    def depend_on_names_in(self, value: Expression) -> None:
        """For the value of a variable, which may be written outside the function that is being checked."""
        if self.checker.scope.current_function() and self.checker.options.fine_grained_incremental:
            for part in get_subexpressions(value):
                if isinstance(part, RefExpr) and "." in part.fullname:
                    self.depend_on(part.fullname)

    def depend_on(self, fullname: str) -> None:
        """Have the daemon check this place again when that name changes."""
        self.add_dependency(make_trigger(fullname), self.checker.tscope.current_target())

    def type_of(self, expression: Expression, context: Type | None = None) -> Type:
        """The type that mypy has found; it reports the expression's own errors by itself."""
        known = self.checker.lookup_type_or_none(expression) if context is None else None
        if known is not None:
            return known
        with self.checker.msg.filter_errors(filter_revealed_type=True), self.checker.local_type_map:
            return self.checker.get_expression_type(expression, context)

    def rough_type_of(self, expression: Expression, context: Type | None = None) -> Type:
        """For a look ahead, which need not check the arguments of a constructor."""
        callee = expression.callee if isinstance(expression, CallExpr) else None
        cls = callee.node if isinstance(callee, RefExpr) else None
        if isinstance(cls, TypeInfo) and not cls.type_vars and cls.has_base(names.STAGE):
            return Instance(cls, [])
        return self.type_of(expression, context)

    def lookup_class(self, fullname: str) -> TypeInfo | None:
        symbol = lookup_fully_qualified(fullname, self.checker.modules)
        return symbol.node if symbol and isinstance(symbol.node, TypeInfo) else None

    def is_union(self, expression: Expression | None) -> bool:
        return expression is not None and isinstance(get_proper_type(self.type_of(expression)), UnionType)

    def instance(self, fullname: str, *args: Type) -> Instance:
        info = self.lookup_class(fullname)
        assert info is not None
        return Instance(info, args)

    @property
    def string(self) -> Instance:
        return self.checker.named_type("builtins.str")

    def add_dependency(self, trigger: str, target: str) -> None:
        """Tell the daemon of a dependency that no type shows."""
        self.checker.tree.plugin_deps.setdefault(trigger, set()).add(target)

    @property
    def lists_unverified(self) -> bool:
        return self.checker.errors.is_error_code_enabled(codes.UNVERIFIED)

    def report_error(self, error: WiringError, at: Context) -> None:
        self.report(str(error), at, codes.BY_NAME[error.code])

    def report(self, message: str, at: Context, code: ErrorCode) -> None:
        """The first line is the error, and the others are its notes."""
        checker = self.checker
        is_final = not checker.current_node_deferred and checker.in_checked_function()
        if is_final and checker.errors.is_error_code_enabled(code):
            report_unwatched(checker, message, at, code)
