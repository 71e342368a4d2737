"""The steps that a module offers to configs, by its types. The commands find the same by importing it."""

from collections.abc import Mapping, Sequence
from functools import partial

from mypy import nodes, types
from mypy.messages import format_type_bare
from mypy.nodes import TypeInfo
from mypy.types import get_proper_type
from mypy.typevars import fill_typevars_with_any

from typedflow.lsp.declared_steps import DeclaredStep
from typedflow.mypy import names
from typedflow.mypy.features.constructors import keeps_arguments
from typedflow.mypy.site import Site
from typedflow.mypy.translate.declarations import declarations_of, declared_by, effects_of, stage_type
from typedflow.mypy.translate.initializers import initializer_of
from typedflow.mypy.translate.stages import recall
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract
from typedflow.schema.effects.base import Declaration


def steps_in(site: Site) -> dict[str, DeclaredStep]:
    """They hold none of mypy's objects, and so outlast its run."""
    steps = {}
    for name, symbol in site.checker.tree.names.items():
        node = symbol.node
        if (
            isinstance(node, TypeInfo)
            and node.has_base(names.STAGE)
            and not node.fullname.startswith("typedflow.")
        ):
            steps[node.name] = _of_class(node, site)
        elif isinstance(node, nodes.Decorator) and node.name == name and node.type and stage_type(node.type):
            reference = nodes.NameExpr(name)
            reference.node = node
            if facts := recall(reference, node.type, site):
                steps[name] = DeclaredStep(
                    {}, frozenset(), False, frozenset(), partial(_fixed, facts.contract)
                )
    return steps


def _of_class(info: TypeInfo, site: Site) -> DeclaredStep:
    stage, initializer = fill_typevars_with_any(info), initializer_of(info)
    assert isinstance(stage, types.Instance)
    signature = get_proper_type(initializer.names["__init__"].type)
    is_seen = isinstance(signature, types.CallableType)
    parameters = []
    if isinstance(signature, types.CallableType) and initializer.fullname != names.STAGE:
        parameters = [each for each in signature.formal_arguments()[1:] if each.name]
    declarations = declarations_of(stage)
    return DeclaredStep(
        {str(each.name): format_type_bare(each.typ, site.checker.options) for each in parameters},
        frozenset(str(each.name) for each in parameters if each.required),
        not is_seen or getattr(signature, "is_kw_arg", False),
        frozenset(name for each in declarations for name in each.key_parameters),
        partial(_bound, declarations)
        if info.has_base(names.KEY_STAGE) and keeps_arguments(info)
        else partial(_fixed, declared_by(stage).contract),
    )


def _fixed(contract: Contract, arguments: Mapping[str, object]) -> Contract:
    return contract


def _bound(declarations: Sequence[Declaration], arguments: Mapping[str, object]) -> Contract:
    return Edits(effects_of(declarations, arguments.get))
