"""The common wiring mistakes, each beside its corrected twin."""

from jaxtyping import Float
from torch import Tensor
from typedflow import (
    DAGPipeline,
    Input,
    MultiStagePipeline,
    Output,
    Pipeline,
    Processor,
    RandomPartition,
    source,
)
from typedflow.music import (
    EncoderPipeline,
    MelodyOneHotEncoding,
    MonophonicMelody,
    MonophonicMelodyExtractor,
    NoteSequence,
    Quantizer,
)
from typedflow.stages import (
    ConcatSparseTensorCollator,
    DefaultCollator,
    MomentNormalization,
    PointSampling,
    RenameKeys,
)

from .library import (
    SURFACE,
    Area,
    Arrays,
    Center,
    Labels,
    Load,
    Mean,
    Mesh,
    Norm,
    Points,
    Positions,
    Present,
    PressureLoss,
    Project,
    Radius,
    RadiusOnly,
    Sample,
    Streaming,
    Stub,
    Vertices,
)


def misspelt_key_is_read(sample: Sample) -> None:
    sample["surface_presure"]  # static: typeddict-item
    sample["surface_pressure"]


def misspelt_item() -> object:
    return source(Sample) >> PointSampling(("surface_presure",), 8)  # error: key, Did you mean "surface_pressure"?


def misspelt_item_twin() -> object:
    return source(Sample) >> PointSampling(("surface_pressure",), 8)


def renamed_key_is_read(sample: Sample) -> None:
    prepare = source(Sample) >> RenameKeys({"surface_pressure": "target"})
    prepare(sample)["surface_pressure"]  # static: typeddict-item, has no key
    prepare(sample)["target"]


def renamed_key_is_needed() -> object:
    return (
        source(Sample)
        >> RenameKeys({"surface_pressure": "target"})
        >> PressureLoss()  # error: key, renamed to "target" by RenameKeys
    )


def renamed_key_is_needed_twin() -> object:
    return source(Sample) >> RenameKeys({"volume_velocity": "target"}) >> PressureLoss()


def dropped_key() -> object:
    return source(Sample) >> RadiusOnly() >> PressureLoss()  # error: key, dropped by RadiusOnly


def dropped_key_twin() -> object:
    return source(Sample) >> Radius() >> PressureLoss()


def key_of_another_spec() -> object:
    return source(Sample) >> MomentNormalization("surface_friction", [0.0], [1.0])  # error: key


def key_of_another_spec_twin() -> object:
    return source(Sample) >> MomentNormalization("surface_pressure", [0.0], [1.0])


def output_lacks_a_key() -> object:
    return Positions() >> PressureLoss()  # error: key, "surface_pressure" is missing


def output_lacks_a_key_twin() -> object:
    return Positions() >> Radius()


def arrays_for_tensors() -> object:
    return source(Arrays) >> Center()  # error: type, torch.from_numpy


def integers_for_floats() -> object:
    return source(Labels) >> Center()  # error: dtype


def arrays_and_integers_twin() -> object:
    return source(Points) >> Center()


def three_columns_for_two() -> object:
    return Center() >> Area()  # error: shape


def three_columns_for_two_twin() -> object:
    return Project() >> Area()


def vector_for_column() -> object:
    return Norm() >> Mean()  # error: shape, the number of axes differs


def vector_for_column_twin() -> object:
    return source(Float[Tensor, "n 1"]) >> Mean()


def sampling_after_the_collator() -> object:
    return MultiStagePipeline(
        input_type=Sample,
        collators=[DefaultCollator()],
        batch_processors=[PointSampling(SURFACE, 8)],  # error: order
    )


def sampling_after_the_collator_in_a_chain() -> object:
    return source(list[Sample]) >> DefaultCollator() >> PointSampling(SURFACE, 8)  # error: order


def sampling_after_the_collator_twin() -> object:
    return MultiStagePipeline([PointSampling(SURFACE, 8)], [DefaultCollator()], input_type=Sample)


class AllMelodies(Stub, Processor[str, list[MonophonicMelody]]): ...


class EachMelody(Streaming, Pipeline[str, MonophonicMelody]): ...


def list_for_item() -> object:
    return AllMelodies() >> EncoderPipeline(MelodyOneHotEncoding(48, 84))  # error: type, Let the producer be a Pipeline


def list_for_item_twin() -> object:
    return EachMelody() >> EncoderPipeline(MelodyOneHotEncoding(48, 84))


def not_quantized() -> object:
    return source(NoteSequence) >> MonophonicMelodyExtractor()  # error: type


def not_quantized_twin() -> object:
    return source(NoteSequence) >> Quantizer() >> MonophonicMelodyExtractor()


def unknown_port() -> object:
    partition = RandomPartition(Mesh, ["train", "eval"], [0.9])
    return partition["valid"]  # error: port, Its outputs are "eval", "train"


def unknown_port_twin() -> object:
    partition = RandomPartition(Mesh, ["train", "eval"], [0.9])
    return partition["eval"]


def optional_mesh() -> object:
    return Load() >> Vertices()  # error: type, Filter out or convert None


def optional_mesh_twin() -> object:
    return Load() >> Present() >> Vertices()


def two_keys_to_one() -> object:
    return source(Sample) >> RenameKeys({"surface_pressure": "a", "volume_velocity": "a"})  # error: key


def rename_onto_a_key() -> object:
    return source(Sample) >> RenameKeys({"surface_pressure": "index"})  # error: key, already exists


def renames_twin() -> object:
    return source(Sample) >> RenameKeys({"surface_pressure": "a", "volume_velocity": "b"})


def overlapping_collators() -> object:
    return MultiStagePipeline(
        input_type=Sample,
        collators=[
            DefaultCollator(items=SURFACE),
            ConcatSparseTensorCollator(items=("surface_position",)),  # error: key, must not overlap
            DefaultCollator(items=("index",)),
        ],
    )


def overlapping_collators_twin() -> object:
    collators = [DefaultCollator(items=SURFACE), ConcatSparseTensorCollator(items=("volume_position",))]
    return MultiStagePipeline(input_type=Sample, collators=collators)


def cycle() -> object:
    one, two, three = Center(name="one"), Center(name="two"), Center(name="three")
    return DAGPipeline(
        {
            one: Input(Points),
            two: three,  # error: graph, two -> three -> two
            three: two,
            Output("out"): one,
        }
    )


def fed_by_nothing() -> object:
    center, project = Center(), Project()
    return DAGPipeline(
        {
            center: Input(Points),
            Output("points"): center,
            Output("flat"): project,  # error: graph, Nothing feeds Project
        }
    )


def feeds_nothing() -> object:
    center, project = Center(), Project()
    return DAGPipeline(
        {
            center: Input(Points),
            project: center,  # error: graph, Project feeds nothing
            Output("points"): center,
        }
    )


def topology_twin() -> object:
    center, project = Center(), Project()
    return DAGPipeline({center: Input(Points), project: center, Output("flat"): project})


def positions_sampled_alone() -> object:
    return (
        source(Sample)
        >> PointSampling(items=("surface_position",), num_points=8)
        >> PressureLoss()  # error: rows, Add "surface_pressure" to the items of PointSampling
    )


def positions_sampled_alone_twin() -> object:
    return source(Sample) >> PointSampling(items=SURFACE, num_points=8) >> PressureLoss()


def volume_key_in_the_surface_sampler() -> object:
    return source(Sample) >> PointSampling((*SURFACE, "volume_velocity"), 8)  # error: rows, different point sets


def volume_key_in_the_surface_sampler_twin() -> object:
    return source(Sample) >> PointSampling(("volume_position", "volume_velocity"), 8)
