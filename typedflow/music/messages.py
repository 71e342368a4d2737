"""Protocol buffers that are wire-compatible with Magenta's and TensorFlow's; messages.pyi has their types.

They live in a proto package of their own, so that they import beside note-seq and TensorFlow. They are
described here, not generated, because generated code is tied to one range of protobuf's versions.
"""

from typedflow.support.extras import needs_extra

with needs_extra("music", "typedflow.music"):
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_file = descriptor_pb2.FileDescriptorProto(
    name="typedflow/music/messages.proto", package="typedflow.music", syntax="proto3"
)


def _describe(message: descriptor_pb2.DescriptorProto, fields: dict[str, tuple[int, str]]) -> None:
    """Add fields, each given as its number and its type: `T`, `repeated T`, `oneof T` or `map T`."""
    for name, (number, declaration) in fields.items():
        form, _, kind = declaration.rpartition(" ")
        field = message.field.add(name=name, number=number, label=_Field.LABEL_OPTIONAL)
        if form == "map":
            entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
            entry.options.map_entry = True
            _describe(entry, {"key": (1, "string"), "value": (2, kind)})
            kind = f"{message.name}.{entry.name}"
        if form in ("map", "repeated"):
            field.label = _Field.LABEL_REPEATED
        elif form == "oneof":
            if not message.oneof_decl:
                message.oneof_decl.add(name="kind")
            field.oneof_index = 0
        if kind.islower():
            field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
        else:
            field.type, field.type_name = _Field.TYPE_MESSAGE, f".{_file.package}.{kind}"


def _message(name: str, /, **fields: tuple[int, str]) -> None:
    _describe(_file.message_type.add(name=name), fields)


_message(
    "Note",
    pitch=(1, "int32"),
    velocity=(2, "int32"),
    start_time=(3, "double"),
    end_time=(4, "double"),
    instrument=(7, "int32"),
    program=(8, "int32"),
    is_drum=(9, "bool"),
)
_message("TimeSignature", time=(1, "double"), numerator=(2, "int32"), denominator=(3, "int32"))
_message("Tempo", time=(1, "double"), qpm=(2, "double"))
_message(
    "NoteSequence",
    id=(1, "string"),
    filename=(2, "string"),
    collection_name=(3, "string"),
    ticks_per_quarter=(4, "int32"),
    time_signatures=(5, "repeated TimeSignature"),
    tempos=(7, "repeated Tempo"),
    notes=(8, "repeated Note"),
    total_time=(9, "double"),
)
_message("BytesList", value=(1, "repeated bytes"))
_message("FloatList", value=(1, "repeated float"))
_message("Int64List", value=(1, "repeated int64"))
_message(
    "Feature",
    bytes_list=(1, "oneof BytesList"),
    float_list=(2, "oneof FloatList"),
    int64_list=(3, "oneof Int64List"),
)
_message("Features", feature=(1, "map Feature"))
_message("FeatureList", feature=(1, "repeated Feature"))
_message("FeatureLists", feature_list=(1, "map FeatureList"))
_message("SequenceExample", context=(1, "Features"), feature_lists=(2, "FeatureLists"))
_message("Example", features=(1, "Features"))

_descriptors = descriptor_pool.Default().AddSerializedFile(_file.SerializeToString()).message_types_by_name
for _name, _descriptor in _descriptors.items():
    globals()[_name] = message_factory.GetMessageClass(_descriptor)
    globals()[_name].__module__ = __name__  # Pickle finds a class through its module.

# Magenta nests these three.
for _name in ("Note", "Tempo", "TimeSignature"):
    setattr(globals()["NoteSequence"], _name, globals()[_name])
