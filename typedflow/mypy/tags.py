"""Text that rides on a mypy type without changing what it is compatible with."""

from mypy.types import Instance, LiteralType, get_proper_type

# No attribute can have these names, so user code never meets them.
ARRAY = "typedflow array"
STAGE = "typedflow stage"


def tagged(instance: Instance, tag: str, text: str, string: Instance) -> Instance:
    return instance.copy_with_extra_attr(tag, LiteralType(text, string))


def tag_of(instance: Instance, tag: str) -> str | None:
    literal = get_proper_type(instance.extra_attrs.attrs.get(tag)) if instance.extra_attrs else None
    return str(literal.value) if isinstance(literal, LiteralType) else None
