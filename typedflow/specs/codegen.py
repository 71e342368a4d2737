"""Records as a Python module of TypedDicts, which editors and type checkers can read."""

import ast
import json
import keyword
from collections.abc import Mapping

from typedflow.core.translate.from_schema import AxisNames
from typedflow.schema import dtypes
from typedflow.schema.messages import show
from typedflow.schema.nodes import Array, Record, Schema

# A module that sets this name was generated; its value is the version of the module's layout.
VERSION_NAME = "__typedflow_schemas__"
FORMAT_VERSION = 1


def module_text(records: Mapping[str, tuple[str, Record]]) -> str:
    """The imports and a TypedDict for each name, given its description and its record."""
    writer = _Writer()
    classes = [writer.typed_dict(name, about, record) for name, (about, record) in records.items()]
    standard, *others = [
        f"from {module} import {', '.join(sorted(names))}"
        for module, names in writer.imports.items()
        if names
    ]
    head = [standard, "", *others, "", f"{VERSION_NAME} = {FORMAT_VERSION}"]
    return "\n\n\n".join(["\n".join(head), *classes]) + "\n"


def declarations(source: str | bytes) -> dict[str, object]:
    """What a module's TypedDicts declare, whatever its comments, layout and quotes. Nothing is run."""
    found: dict[str, object] = {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.ClassDef(name=name, body=body):
                fields = [each for each in body if isinstance(each, ast.AnnAssign)]
                found[name] = {ast.unparse(each.target): ast.unparse(each.annotation) for each in fields}
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call() as call):
                found[name] = ast.unparse(call)
    return found


def literal(text: str) -> str:
    """A string literal in ASCII and on one line."""
    return json.dumps(text) if text.isascii() else ascii(text)


class _Writer:
    def __init__(self) -> None:
        self.imports = {
            "typing": {"TypedDict"},
            "jaxtyping": set[str](),
            "torch": {"Tensor"},
            "typedflow": set[str](),
        }
        self._axes = AxisNames()

    def typed_dict(self, name: str, about: str, record: Record) -> str:
        fields = {key: self._field(value, key in record.optional) for key, value in record.fields.items()}
        if all(map(_is_attribute_name, fields)):
            lines = [f"    {key}: {annotation}" for key, annotation in fields.items()]
            return "\n".join([f"class {name}(TypedDict):", f'    """{about}"""', "", *lines])
        lines = [f"        {literal(key)}: {annotation}," for key, annotation in fields.items()]
        return "\n".join(
            [f"# {about}", f"{name} = TypedDict(", f'    "{name}",', "    {", *lines, "    },", ")"]
        )

    def _field(self, schema: Schema, optional: bool) -> str:
        annotation = self._array(schema) if isinstance(schema, Array) else show(schema)
        return f"{self._use('typing', 'NotRequired')}[{annotation}]" if optional else annotation

    def _array(self, array: Array) -> str:
        dtype = self._use("jaxtyping", dtypes.covering_name(array.dtypes))
        shaped = f"{dtype}[Tensor, {literal(self._axes.shape(array.shape))}]"
        if array.index is None:
            return shaped
        indexes = f"{self._use('typedflow', 'Indexes')}({literal(self._axes.of(array.index.axis))})"
        return f"{self._use('typing', 'Annotated')}[{shaped}, {indexes}]"

    def _use(self, module: str, name: str) -> str:
        self.imports[module].add(name)
        return name


def _is_attribute_name(key: str) -> bool:
    # Python would normalize other letters, mangle "__x", and look a type's name up among the fields.
    plain = key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
    return plain and not key.startswith("__") and key != "int" and not key[0].isupper()
