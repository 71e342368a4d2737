"""Which feature answers which of mypy's questions."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from mypy.checker import TypeChecker
from mypy.nodes import MypyFile, TypeAlias, TypeInfo
from mypy.options import Options
from mypy.plugin import (
    AnalyzeTypeContext,
    ClassDefContext,
    FunctionContext,
    MethodContext,
    MethodSigContext,
    Plugin,
)
from mypy.typeanal import TypeAnalyser
from mypy.types import ANNOTATED_TYPE_NAMES, FunctionLike, Instance, Type

from typedflow.mypy import internals, names
from typedflow.mypy.features import arrays, chains, constructors, dags, declared, multistage
from typedflow.mypy.site import Module, Site
from typedflow.mypy.translate.initializers import initializer_of, keep_signature
from typedflow.mypy.translate.stages import guard_variables
from typedflow.mypy.unverified import report_unverified
from typedflow.schema import dtypes

HookContext = TypeVar("HookContext", FunctionContext, MethodContext, MethodSigContext)
Answer = TypeVar("Answer", bound=Type)

_DTYPES = {f"{internals.SHADOWED}.{name}": partial(arrays.analyze_array, name) for name in dtypes.BY_NAME}
_FUNCTIONS = {
    names.SOURCE: constructors.source,
    names.STAGE_DECORATOR: constructors.decorate,
    names.PORT: dags.make_port,
    internals.CLASS_PROBE: declared.check_class,
    internals.DECLARED_PROBE: declared.check_statement,
    internals.SHARED_PROBE: guard_variables,
    # What mypy calls `super().__init__`.
    "__init__ of MultiStagePipeline": multistage.construct,
    "__init__ of DAGPipeline": dags.construct,
}
_INITIALIZERS = {names.MULTI_STAGE: multistage.construct, names.DAG: dags.construct}
_METHODS = {
    "__rshift__": chains.shift,
    "__getitem__": dags.select_port,
    "expect": chains.expect,
    "named": constructors.named,
}
_GIVING_RECORDS = (".__call__", ".transform", ".__iter__")
# Most of mypy's questions are about these, which hold no stage.
_LIBRARIES = ("builtins.", "typing.", "typing_extensions.", "torch.", "numpy.")


def _read_class(ctx: ClassDefContext) -> None:
    internals.probe_class(ctx)
    keep_signature(ctx)


class TypedflowPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        internals.shadow_jaxtyping(options)
        self._checked: dict[str, Module] = {}
        self._delegating = False

    def get_additional_deps(self, file: MypyFile) -> list[tuple[int, str, int]]:
        if file.fullname == "jaxtyping":
            internals.warn_if_not_shadowed(file, self.options)
        return []

    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        if self._delegating:
            self._delegating = False
            return None
        if fullname.startswith(_LIBRARIES):
            return self._analyze_notes if fullname in ANNOTATED_TYPE_NAMES else None
        info = self._stage_class(fullname)
        return self._probe_annotation if info and info.fullname in names.KINDS else _DTYPES.get(fullname)

    def _analyze_notes(self, ctx: AnalyzeTypeContext) -> Type:
        return arrays.analyze_notes(ctx, self._as_usual(ctx))

    def _probe_annotation(self, ctx: AnalyzeTypeContext) -> Type:
        internals.probe_annotation(ctx)
        return self._as_usual(ctx)

    def _as_usual(self, ctx: AnalyzeTypeContext) -> Type:
        """mypy's own analysis, which first asks for a hook once more."""
        assert isinstance(ctx.api, TypeAnalyser)
        self._delegating = True
        return ctx.api.visit_unbound_type_nonoptional(ctx.type, False)

    def get_base_class_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        return _read_class if self._stage_class(fullname) else None

    def get_customize_class_mro_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        return internals.declare_inferred_record if fullname == names.INFERRED else None

    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        feature = _FUNCTIONS.get(fullname)
        if feature is None and (info := self._stage_class(fullname)):
            feature = _INITIALIZERS.get(initializer_of(info).fullname, constructors.construct)
        return partial(self._run, feature, lambda ctx: ctx.default_return_type) if feature else None

    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        if fullname.endswith(_GIVING_RECORDS):
            internals.forget_declared_keys(self.lookup_fully_qualified(names.INFERRED))
        method = self._stage_method(fullname)
        return partial(self._run, _METHODS[method], lambda ctx: ctx.default_return_type) if method else None

    def get_method_signature_hook(self, fullname: str) -> Callable[[MethodSigContext], FunctionLike] | None:
        if fullname.endswith(".__rshift__") and self._stage_method(fullname):
            return partial(self._run, chains.relax, lambda ctx: ctx.default_signature)
        return None

    def _stage_class(self, fullname: str) -> TypeInfo | None:
        symbol = None if fullname.startswith(_LIBRARIES) else self.lookup_fully_qualified(fullname)
        node = symbol.node if symbol else None
        if isinstance(node, TypeAlias) and isinstance(node.target, Instance):
            node = node.target.type
        return node if isinstance(node, TypeInfo) and node.has_base(names.STAGE) else None

    def _stage_method(self, fullname: str) -> str | None:
        """The name of a method that the plugin answers for, unless a subclass has one of its own."""
        cls, _, method = fullname.rpartition(".")
        info = self._stage_class(cls) if method in _METHODS else None
        definer = info.get_containing_type_info(method) if info else None
        return method if definer and definer.fullname in names.KINDS else None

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
            report_unverified("typedflow", [f"the plugin failed here with {error!r}"], ctx.context, site)
            return default(ctx)
