"""Values that come straight from a model, whose call mypy takes to return anything."""

from typing import NamedTuple

from mypy import nodes, types
from mypy.nodes import Expression, FuncItem

from typedflow.mypy.site import Site
from typedflow.mypy.translate.arguments import value_of
from typedflow.mypy.translate.models import forward_of, is_model
from typedflow.mypy.translate.outputs import assigned_to, is_changed
from typedflow.mypy.translate.to_schema import schema_of
from typedflow.schema.messages import Path
from typedflow.schema.nodes import Record, Schema


class Predicted(NamedTuple):
    model: str
    path: Path
    schema: Schema
    """As `forward` declares it."""


def predicted_in(value: Expression, function: FuncItem | None, site: Site) -> Predicted | None:
    match value:
        case nodes.NameExpr() if (assigned := assigned_to(value, function, site)) and assigned.value:
            if not is_changed(value, function, site):
                return predicted_in(assigned.value, assigned.place.function, site)
        case nodes.IndexExpr() if isinstance(key := value_of(value.index, site), str):
            whole = predicted_in(value.base, function, site)
            if whole and isinstance(whole.schema, Record) and key in whole.schema.fields:
                return Predicted(whole.model, (*whole.path, key), whole.schema.fields[key])
        case nodes.CallExpr():
            model = types.get_proper_type(site.type_of(value.callee))
            if isinstance(model, types.Instance) and is_model(model) and (forward := forward_of(model, site)):
                return Predicted(model.type.name, (), schema_of(forward.ret_type))
    return None
