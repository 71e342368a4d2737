"""Which feature answers which of mypy's questions."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from mypy.checker import TypeChecker
from mypy.nodes import MypyFile, SymbolNode, TypeAlias, TypeInfo, Var
from mypy.options import Options
from mypy.plugin import (
    AnalyzeTypeContext,
    ClassDefContext,
    DynamicClassDefContext,
    FunctionContext,
    FunctionSigContext,
    MethodContext,
    MethodSigContext,
    Plugin,
)
from mypy.typeanal import TypeAnalyser
from mypy.types import ANNOTATED_TYPE_NAMES, CallableType, FunctionLike, Instance, Type

from typedflow.mypy import codes, internals, names
from typedflow.mypy.features import (
    arrays,
    calls,
    chains,
    constructors,
    dags,
    declared,
    marks,
    multistage,
    operands,
)
from typedflow.mypy.site import ModuleMemory, Site
from typedflow.mypy.translate.attributes import keep_attributes
from typedflow.mypy.translate.initializers import initializer_of, keep_signature
from typedflow.mypy.translate.marks import MARK_CLASSES, hidden_name
from typedflow.mypy.translate.stages import guard_variables
from typedflow.schema import dtypes

HookContext = TypeVar(
    "HookContext", bound=FunctionContext | FunctionSigContext | MethodContext | MethodSigContext
)
Answer = TypeVar("Answer", bound=Type)

_DTYPES = {f"{internals.SHADOWED}.{name}": partial(arrays.analyze_array, name) for name in dtypes.BY_NAME}
_FUNCTIONS = {
    names.SOURCE: constructors.source,
    names.STAGE_DECORATOR: constructors.decorate,
    names.COMPUTED: constructors.compute,
    names.PORT: dags.make_port,
    internals.CLASS_PROBE: declared.check_class,
    internals.DECLARED_PROBE: declared.check_statement,
    internals.SHARED_PROBE: guard_variables,
    internals.OPERAND_PROBE: operands.check_variable,
    # What mypy calls `super().__init__`.
    "__init__ of MultiStagePipeline": multistage.construct,
    "__init__ of DAGPipeline": dags.construct,
}
_INITIALIZERS = {**dict.fromkeys(names.MULTI_STAGES, multistage.construct), names.DAG: dags.construct}
_METHODS = {
    "__rshift__": chains.shift,
    "__getitem__": dags.select_port,
    "expect": chains.expect,
    "named": constructors.named,
    "__call__": calls.check_result,
    "transform": calls.check_result,
}
_TAKING_NO_BATCH = (*names.LIBRARIES, "typedflow.stages.", "typedflow.core.")
_GIVING_RECORDS = (".__call__", ".transform", ".__iter__")


def _stage_class(node: SymbolNode | None) -> TypeInfo | None:
    if isinstance(node, TypeAlias) and isinstance(node.target, Instance):
        node = node.target.type
    return node if isinstance(node, TypeInfo) and node.has_base(names.STAGE) else None


def _is_model_class(node: SymbolNode | None) -> bool:
    return isinstance(node, TypeInfo) and node.has_base(names.MODULE)


def _is_inherited(stage: TypeInfo | None, method: str) -> bool:
    """The plugin does not answer for a subclass's own method."""
    definer = stage.get_containing_type_info(method) if stage else None
    return definer is not None and definer.fullname in names.KINDS


def _read_class(ctx: ClassDefContext) -> None:
    internals.probe_class(ctx)
    keep_signature(ctx)
    keep_attributes(ctx)


class TypedflowPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        internals.shadow_modules(options)
        self._checked: dict[str, ModuleMemory] = {}
        self._delegating = False
        self._marks = marks.MarkReader()

    def get_additional_deps(self, file: MypyFile) -> list[tuple[int, str, int]]:
        if file.fullname == "jaxtyping":
            internals.warn_if_not_shadowed(file, self.options)
        return []

    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        if self._delegating:
            self._delegating = False
            return None
        is_marked = fullname in ANNOTATED_TYPE_NAMES or self._marks.needs_every_name()
        if not is_marked and fullname.startswith(names.LIBRARIES):
            return None
        symbol = self.lookup_fully_qualified(fullname) if "." in fullname else None
        node = symbol.node if symbol else None
        info = _stage_class(node)
        is_probed = fullname == names.LOADER or (info is not None and info.fullname in names.KINDS)
        hook = self._probe_annotation if is_probed else _DTYPES.get(fullname)
        if isinstance(node, TypeAlias):
            is_marked = is_marked or self._lookup(hidden_name(fullname)) is not None
        # A member of an enum is a type only inside `Literal`, which mypy's own analysis must know.
        is_member = isinstance(node, Var) and bool(node.info)
        if is_marked and not is_member:
            return partial(self._marks.analyze, fullname, hook or self._as_usual)
        return hook

    def _probe_annotation(self, ctx: AnalyzeTypeContext) -> Type:
        internals.probe_annotation(ctx)
        return self._as_usual(ctx)

    def _as_usual(self, ctx: AnalyzeTypeContext) -> Type:
        """mypy's own analysis, which first asks for a hook once more."""
        assert isinstance(ctx.api, TypeAnalyser)
        self._delegating = True
        return ctx.api.visit_unbound_type_nonoptional(ctx.type, False)

    def get_dynamic_class_hook(self, fullname: str) -> Callable[[DynamicClassDefContext], None] | None:
        return marks.read_constant if fullname in MARK_CLASSES else None

    def get_base_class_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        base = self._lookup(fullname)
        if fullname == names.MODULE or _is_model_class(base):
            return keep_attributes
        return _read_class if _stage_class(base) else None

    def get_customize_class_mro_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        return internals.declare_inferred_record if fullname == names.INFERRED else None

    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        feature = _FUNCTIONS.get(fullname)
        if fullname.startswith(constructors.KEYED_DECORATOR):
            feature = partial(constructors.compute, key=fullname.removeprefix(constructors.KEYED_DECORATOR))
        if feature is None and (info := _stage_class(self._lookup(fullname))):
            feature = _INITIALIZERS.get(initializer_of(info).fullname, constructors.construct)
        answer = feature or self._operand_maker(fullname)
        return partial(self._run, answer, lambda ctx: ctx.default_return_type) if answer else None

    def get_function_signature_hook(
        self, fullname: str
    ) -> Callable[[FunctionSigContext], FunctionLike] | None:
        if fullname.startswith(_TAKING_NO_BATCH):
            return None
        if fullname in (names.PREDICT, names.ROLLOUT, names.EVALUATE):
            return partial(self._run, calls.admit_keyword_model, lambda ctx: ctx.default_signature)
        # A function that cannot be looked up is local to another.
        function = self._lookup(fullname)
        if function is None or calls.is_worth_checking(function):
            return partial(self._run, calls.check_function, lambda ctx: ctx.default_signature)
        return None

    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        if fullname.endswith(_GIVING_RECORDS):
            internals.forget_declared_keys(self.lookup_fully_qualified(names.INFERRED))
        cls, _, method = fullname.rpartition(".")
        if method in _METHODS and _is_inherited(_stage_class(self._lookup(cls)), method):
            return partial(self._run, _METHODS[method], lambda ctx: ctx.default_return_type)
        if self._operand_maker(fullname):
            return partial(self._run, operands.make_any, lambda ctx: ctx.default_return_type)
        return None

    def _operand_maker(self, fullname: str) -> Callable[[FunctionContext, Site], Type] | None:
        """A hook hides those of other plugins, so these are taken only where unverified edges are listed."""
        node = self._lookup(fullname) if codes.UNVERIFIED in self.options.enabled_error_codes else None
        if _is_model_class(node):
            return operands.make_model
        return operands.make_any if operands.gives_any(node) else None

    def get_method_signature_hook(self, fullname: str) -> Callable[[MethodSigContext], FunctionLike] | None:
        cls, _, method = fullname.rpartition(".")
        info = self._lookup(cls)
        if not isinstance(info, TypeInfo) or (symbol := info.get(method)) is None:
            return None
        if method == "__rshift__" and _is_inherited(_stage_class(info), method):
            feature = chains.relax
        elif symbol.fullname == f"{names.MODULE}.__call__":
            feature = self._check_model
        elif calls.is_worth_checking(symbol.node):
            feature = calls.check_function
        else:
            return None
        return partial(self._run, feature, lambda ctx: ctx.default_signature)

    def _check_model(self, ctx: MethodSigContext, site: Site) -> CallableType:
        """A method, so that the language server's plugin can extend it."""
        return calls.check_model(ctx, site)

    def _lookup(self, fullname: str) -> SymbolNode | None:
        is_ours = "." in fullname and not fullname.startswith(names.LIBRARIES)
        symbol = self.lookup_fully_qualified(fullname) if is_ours else None
        return symbol.node if symbol else None

    def _run(
        self,
        feature: Callable[[HookContext, Site], Answer],
        default: Callable[[HookContext], Answer],
        ctx: HookContext,
    ) -> Answer:
        assert isinstance(ctx.api, TypeChecker)
        site = Site(ctx.api, self._checked)
        try:
            return feature(ctx, site)
        except Exception as error:
            # A fault of the plugin's must not stop mypy, nor pass for a verified edge.
            message = f"typedflow's plugin failed here with {error!r}, so this expression is not checked"
            site.report(message, ctx.context, codes.CRASH)
            return default(ctx)
