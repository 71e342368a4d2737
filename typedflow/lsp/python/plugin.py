"""The mypy plugin as the server runs it. It also notes what flows where, and knows of configs and models."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from mypy.checker import TypeChecker
from mypy.erasetype import erase_typevars
from mypy.options import Options
from mypy.plugin import FunctionContext, MethodContext, MethodSigContext, ReportConfigContext
from mypy.types import CallableType, Instance, Type, TypedDictType, get_proper_type

from typedflow.analysis.reach import Reach
from typedflow.lsp.python.aero import AeroFeatures, LoadedConfigs
from typedflow.lsp.python.flow import Flow
from typedflow.mypy import names
from typedflow.mypy.dispatcher import Answer, HookContext, TypedflowPlugin
from typedflow.mypy.site import Site
from typedflow.mypy.translate.models import forward_of
from typedflow.schema.edges import watching


class EditorPlugin(TypedflowPlugin):
    def __init__(self, options: Options, reach: Reach | None, configs: LoadedConfigs) -> None:
        super().__init__(options)
        self._configs, self._reach = configs, reach
        self._aero = AeroFeatures(configs)
        self.flow = Flow()
        self._is_watched = False
        self._edition = self._latest_edition()

    def has_old_configs(self) -> bool:
        return self._latest_edition() != self._edition

    def _latest_edition(self) -> str | None:
        if not (self._reach and any(map(self._uses_configs, self._reach.modules))):
            return None
        self._configs.refresh()
        return self._configs.edition

    @contextmanager
    def watched(self) -> Iterator[None]:
        """What is checked meanwhile makes a new `flow`."""
        self.flow, self._is_watched = Flow(), True
        try:
            yield
        finally:
            self._is_watched = False

    def site_of(self, checker: TypeChecker) -> Site:
        return Site(checker, self._checked)

    def report_config_data(self, ctx: ReportConfigContext) -> object:
        """mypy's cache of a module counts only as long as the configs that it may have loaded do."""
        return self._edition if self._uses_configs(ctx.id) else None

    def _uses_configs(self, name: str) -> bool:
        if name.partition(".")[0] == "typedflow":
            return False
        module = self._reach.modules.get(name) if self._reach else None
        return module is not None and any(
            each.startswith("typedflow.aero") for each in module.interface.imports
        )

    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        features = {
            names.AERO: self._aero.pipeline,
            names.OPEN_DATASET: self._aero.dataset,
            names.PREDICT: self._aero.predictions,
            names.ROLLOUT: self._aero.rollouts,
        }
        if fullname in features:
            return partial(self._run, features[fullname], lambda ctx: ctx.default_return_type)
        return super().get_function_hook(fullname)

    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        if fullname == f"{names.AERO_CONFIG}.load":
            return partial(self._run, self._aero.load, lambda ctx: ctx.default_return_type)
        return super().get_method_hook(fullname)

    def _check_model(self, ctx: MethodSigContext, site: Site) -> CallableType:
        """To mypy a model gives `Any`. Its keys are those that `forward` declares."""
        signature, model = super()._check_model(ctx, site), get_proper_type(ctx.type)
        forward = forward_of(model, site) if isinstance(model, Instance) else None
        if forward and isinstance(get_proper_type(forward.ret_type), TypedDictType):
            return signature.copy_modified(ret_type=erase_typevars(forward.ret_type))
        return signature

    def _run(
        self,
        feature: Callable[[HookContext, Site], Answer],
        default: Callable[[HookContext], Answer],
        ctx: HookContext,
    ) -> Answer:
        def noting(ctx: HookContext, site: Site) -> Answer:
            with watching() as edges:
                answer = feature(ctx, site)
            self.flow.note(edges, site)
            if isinstance(ctx, FunctionContext):
                self.flow.note_call(ctx, site)
            return answer

        return super()._run(noting if self._is_watched else feature, default, ctx)
