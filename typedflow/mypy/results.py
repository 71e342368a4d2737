"""The type that mypy is given for a pipeline which the plugin has inferred."""

from mypy.nodes import Context
from mypy.subtypes import is_subtype
from mypy.types import Instance, Type
from mypy.types_utils import remove_optional

from typedflow.mypy.declarations import as_stage, declared_by
from typedflow.mypy.memory import remember
from typedflow.mypy.restoration import ANY, type_of
from typedflow.mypy.seen import Seen
from typedflow.mypy.site import Site
from typedflow.schema.contracts import Maps
from typedflow.schema.fit import fit
from typedflow.schema.nodes import Schema


def inferred(
    seen: Seen, vague: Instance, output: Schema, declared: Type, at: Context, site: Site
) -> Instance:
    """`vague` has the input as its first argument, and gets the output as its second."""
    vague = vague.copy_modified(args=[vague.args[0], ANY])
    precise = vague.copy_modified(args=[vague.args[0], type_of(output, site, declared)])
    # From a precise type, mypy would refuse the next pipeline that goes into the same variable or list.
    replaced = site.bindings.is_replaced_later(at)
    return remember(
        seen, vague if replaced or _only_mypy_objects(precise, output, site) else precise, at, site
    )


def _only_mypy_objects(precise: Instance, output: Schema, site: Site) -> bool:
    """Whether the output fits what is expected here, though not by mypy's stricter rules for TypedDicts."""
    context = site.checker.type_context[-1]
    expected = as_stage(context and remove_optional(context))
    if expected is None or is_subtype(precise, expected):
        return False
    contract = declared_by(expected).contract
    return isinstance(contract, Maps) and fit(output, contract.gives).mismatch is None
