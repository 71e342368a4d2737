"""Schemas as mypy's types again: what mypy is told that a pipeline gives."""

from mypy import types
from mypy.types import Type, get_proper_type
from mypy.typevars import fill_typevars_with_any

from typedflow.mypy import names
from typedflow.mypy.memory.tags import ArrayTag, marks_on, with_marks
from typedflow.mypy.site import Site
from typedflow.mypy.translate.to_schema import RUNTIME_NAMES, schema_of
from typedflow.schema import dtypes, nodes
from typedflow.schema.axes import Axis, Origin
from typedflow.schema.nodes import Array, Class, Constant, Instance, Record, Schema, Tuple, Union, axes_in

ANY = types.AnyType(types.TypeOfAny.special_form)

_STUB_NAMES = {runtime: stub for stub, runtime in RUNTIME_NAMES.items()}


def type_for(schema: Schema, site: Site, declared: Type = ANY) -> Type:
    """Where the schema is just what was `declared`, that type is kept, as a schema holds less."""
    like = get_proper_type(declared)
    is_plain = not any(axis.name for axis in axes_in(schema)) and not types.has_type_vars(declared)
    if is_plain and not isinstance(like, types.AnyType) and schema_of(declared) == schema:
        return declared
    match schema:
        case Record() if not schema.open:
            return _typed_dict(schema, site, like)
        case Array():
            return _array(schema, site, like)
        case Instance() if schema.cls.name == nodes.NONE:
            return types.NoneType()
        case Instance():
            return _instance(schema, site)
        case Tuple():
            items = [type_for(item, site) for item in schema.items]
            return types.TupleType(items, site.checker.named_generic_type(nodes.TUPLE.name, [ANY]))
        case Constant(value=str() | int() as value):
            fallback = get_proper_type(type_for(schema.fallback, site))
            return types.LiteralType(value, fallback) if isinstance(fallback, types.Instance) else ANY
        case Union():
            return types.UnionType.make_union([type_for(member, site) for member in schema.members])
    return ANY


def _typed_dict(record: Record, site: Site, like: types.ProperType) -> Type:
    info = site.lookup_class(record.hint) if isinstance(record.hint, str) else None
    if isinstance(like, types.TypedDictType) and like.fallback.type.fullname == record.hint:
        named: types.TypedDictType | None = like
    elif info and info.typeddict_type and not info.type_vars:
        named = info.typeddict_type.copy_modified(fallback=types.Instance(info, []))
    else:
        named = None
    if named is not None and named.items.keys() == record.fields.keys():
        values = [type_for(record.fields[key], site, declared) for key, declared in named.items.items()]
        return named.copy_modified(item_types=values)
    items = {key: type_for(record.fields[key], site) for key in sorted(record.fields)}
    if record.ports:
        items = {key: site.checker.named_generic_type(nodes.LIST.name, [item]) for key, item in items.items()}
    required = set(items.keys() - record.optional)
    return types.TypedDictType(items, required, set(), site.instance(names.INFERRED))


def _blank(cls: Class, site: Site) -> Type:
    info = site.lookup_class(_STUB_NAMES.get(cls.name, cls.name))
    return ANY if info is None else fill_typevars_with_any(info)


def _instance(schema: Instance, site: Site) -> Type:
    blank = get_proper_type(_blank(schema.cls, site))
    if not isinstance(blank, types.Instance) or len(blank.args) != len(schema.args):
        return ANY if schema.cls.name == "builtins.type" else blank
    if blank.type.has_param_spec_type or blank.type.has_type_var_tuple_type:
        return blank
    return blank.copy_modified(args=[type_for(arg, site) for arg in schema.args])


def _array(array: Array, site: Site, like: types.ProperType) -> Type:
    is_declared = isinstance(like, types.Instance) and like.args and not types.has_type_vars(like)
    instance = like if is_declared else get_proper_type(_blank(array.cls, site))
    if not isinstance(instance, types.Instance):
        return instance
    marks = (*array.marks, *array.axis_marks(_point_set_name))
    if marks or marks_on(instance):
        instance = with_marks(instance, marks, site.string)
    if array.dtypes is None and array.shape is None:
        return instance
    # A wider dtype than the real one could be refused, where no dtype is only unverified.
    dtype = dtypes.name_of(array.dtypes)
    shape = None if array.shape is None else " ".join(map(_axis_text, array.shape))
    return ArrayTag([dtype if dtype in dtypes.BY_NAME else "Shaped"], shape).on(instance, site.string)


def _axis_text(axis: Axis) -> str:
    return str(Axis(_point_set_name(axis), axis.size, axis.variadic, axis.broadcast))


def _point_set_name(axis: Axis) -> str:
    """A name that no axis of the pipeline's input has; none for an axis that may be any other."""
    if axis.keeps_name:
        return axis.name
    is_point_set = axis.name.isidentifier() and axis.origin not in (Origin.LOOSE, Origin.BATCHED)
    return f"{axis.name}_{axis.serial}" if is_point_set else ""
