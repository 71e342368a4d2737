"""Records as a Python module of TypedDicts, which editors and type checkers can read."""

import ast
import json
import keyword
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import astuple
from typing import TypeAlias

from typedflow.core.translate.from_schema import AxisNames
from typedflow.schema import dtypes, nodes
from typedflow.schema.composites import numbered
from typedflow.schema.marks import Columns, Mark, Named, Spans
from typedflow.schema.nodes import Array, Class, Constant, Instance, Record, Schema, Tuple, Union, Variable

# A module that sets this name was generated; its value is the version of the module's layout.
VERSION_NAME = "__typedflow_schemas__"
FORMAT_VERSION = 3

# For the name of each TypedDict, its description and its record.
Records: TypeAlias = Mapping[str, tuple[str, Record]]


def module_text(records: Records, importer: str | None = None) -> str:
    """The imports and the TypedDicts. The module `importer` is imported for type checkers only."""
    writer = _Writer(importer, list(records))
    for name, (about, record) in records.items():
        writer.add_typed_dict(name, about, record)
    head = [*writer.import_lines(), "", f"{VERSION_NAME} = {FORMAT_VERSION}"]
    return "\n\n\n".join(["\n".join(head), *writer.classes]) + "\n"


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


def class_name(text: str) -> str:
    """Its words in ASCII, each with a capital."""
    return "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", text))


class _Writer:
    def __init__(self, importer: str | None, names: list[str]) -> None:
        self.classes: list[str] = []
        self._importer = importer
        self._imports = defaultdict[str, set[str]](
            set, typing={"TypedDict"}, jaxtyping=set(), torch=set(), typedflow=set()
        )
        self._modules: set[str] = set()
        self._axes = AxisNames()
        self._taken = dict.fromkeys(names, 1)
        self._nested: dict[Record, str] = {}

    def import_lines(self) -> list[str]:
        if self._importer in self._modules:
            self._use("typing", "TYPE_CHECKING")
        standard, *others = [
            f"from {module} import {', '.join(sorted(names))}"
            for module, names in self._imports.items()
            if names
        ]
        plain = [f"import {module}" for module in sorted(self._modules) if module != self._importer]
        guarded = ["", "if TYPE_CHECKING:", f"    import {self._importer}"]
        return [standard, "", *plain, *others, *(guarded if self._importer in self._modules else ())]

    def add_typed_dict(self, name: str, about: str, record: Record) -> None:
        fields = {
            key: self._field(each, name + class_name(key), key in record.optional)
            for key, each in record.fields.items()
        }
        # In a class, Python would look the name of a type up among the fields.
        used = {word for each in fields.values() for word in re.findall(r"\w+", re.sub(r'"[^"]*"', "", each))}
        if all(_is_attribute_name(key) and key not in used for key in fields):
            lines = [f"    {key}: {annotation}" for key, annotation in fields.items()]
            lines = [f"class {name}(TypedDict):", f'    """{about}"""', "", *lines]
        else:
            lines = [f"        {literal(key)}: {annotation}," for key, annotation in fields.items()]
            lines = [f"# {about}", f"{name} = TypedDict(", f'    "{name}",', "    {", *lines, "    },", ")"]
        self.classes.append("\n".join(lines))

    def _field(self, schema: Schema, name: str, optional: bool) -> str:
        annotation = self._annotation(schema, name)
        if any(
            isinstance(each, Instance) and self._module_of(each.cls) == self._importer
            for each in _parts(schema)
        ):
            annotation = literal(annotation)
        return f"{self._use('typing', 'NotRequired')}[{annotation}]" if optional else annotation

    def _annotation(self, schema: Schema, name: str) -> str:
        """`name` is for a TypedDict that it may need."""
        match schema:
            case Array():
                return self._array(schema)
            case Record() if schema.fields:
                if schema not in self._nested:
                    (self._nested[schema],) = numbered([name], self._taken)
                    self.add_typed_dict(self._nested[schema], "A record inside another.", schema)
                return self._nested[schema]
            case Instance() if self._module_of(schema.cls):
                arguments = [self._annotation(each, name) for each in schema.args]
                if arguments and schema.cls.name == nodes.TUPLE.name:
                    arguments.append("...")
                return self._class(schema.cls) + (f"[{', '.join(arguments)}]" if arguments else "")
            case Tuple():
                items = [self._annotation(each, name) for each in schema.items]
                if schema.repeated is not None:
                    items[schema.repeated] = f"*tuple[{items[schema.repeated]}, ...]"
                return f"tuple[{', '.join(items) or '()'}]"
            case Constant(value=value) if type(value) in (str, bytes, int, bool):
                return f"{self._use('typing', 'Literal')}[{value!a}]"
            case Constant(fallback=inner) | Variable(bound=inner):
                return self._annotation(inner, name)
            case Union() if schema.members:
                return " | ".join(dict.fromkeys(self._annotation(each, name) for each in schema.members))
        return self._use("typing", "Any")

    def _array(self, array: Array) -> str:
        base = next((each for each in nodes.ARRAYS if each in {array.cls.name, *array.cls.lineage}), None)
        annotation = self._class(nodes.ARRAYS[base]) if base else self._use("typing", "Any")
        if array.dtypes is not None or array.shape is not None:
            dtype = self._use("jaxtyping", dtypes.covering_name(array.dtypes))
            annotation = f"{dtype}[{annotation}, {literal(self._axes.shape(array.shape))}]"
        marks = [*map(self._mark, array.marks), *map(self._mark, array.axis_marks(self._axes.of))]
        return (
            f"{self._use('typing', 'Annotated')}[{', '.join([annotation, *marks])}]" if marks else annotation
        )

    def _mark(self, mark: Mark) -> str:
        texts = astuple(mark)[0] if isinstance(mark, Columns | Named | Spans) else filter(None, astuple(mark))
        return f"{self._use('typedflow', type(mark).__name__)}({', '.join(map(literal, texts))})"

    def _class(self, cls: Class) -> str:
        module = self._module_of(cls)
        if cls.name == nodes.TENSOR.name:
            return self._use("torch", "Tensor")
        if module == "builtins":
            return cls.short_name
        self._modules.add(module)
        return cls.name

    @staticmethod
    def _module_of(cls: Class) -> str:
        """Empty for a class that cannot be imported, such as one that a function has made."""
        module = cls.handle.__module__ if cls.handle else cls.name.rpartition(".")[0]
        importable = all(map(str.isidentifier, cls.name.split("."))) and not module.startswith("__")
        return module if importable else ""

    def _use(self, module: str, name: str) -> str:
        self._imports[module].add(name)
        return name


def _parts(schema: Schema) -> list[Schema]:
    """Those that stand in its annotation. A record has a class of its own."""
    match schema:
        case Instance(args=inner) | Tuple(items=inner) | Union(members=inner):
            return [schema, *(part for each in inner for part in _parts(each))]
        case Constant(fallback=only) | Variable(bound=only):
            return _parts(only)
    return [schema]


def _is_attribute_name(key: str) -> bool:
    # Python would normalize other letters, and mangle "__x".
    plain = key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
    return plain and not key.startswith("__") and key != "int" and not key[0].isupper()
