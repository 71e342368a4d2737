"""Magenta's programs, with only their imports changed."""

import logging

import numpy as np
import pytest

from tests.music.making import SCALE
from typedflow import ConfigError
from typedflow.compat import magenta
from typedflow.compat.magenta import dag_pipeline, pipeline, pipelines_common, statistics

music = pytest.importorskip("typedflow.music")


class Halves(pipeline.Pipeline):
    def __init__(self):
        super().__init__(input_type=int, output_type=music.SequenceExample, name="Halves")

    def transform(self, input_object):
        self._set_stats([statistics.Counter("seen", 1)])
        return [magenta.make_sequence_example([[input_object / 2]], [input_object])]


def test_the_four_modules_and_their_keywords(tmp_path):
    halves = Halves()
    split = pipelines_common.RandomPartition(music.SequenceExample, ["eval", "train"], [0.0])
    dag = dag_pipeline.DAGPipeline(
        {halves: dag_pipeline.DagInput(int), split: halves, dag_pipeline.DagOutput(): split}
    )
    expected = halves.transform(input_object=3)
    assert dag.transform(input_object=3) == {"eval": [], "train": expected}
    assert split.transform(input_object=expected[0])["train"] == expected
    assert pipeline.load_pipeline(pipeline=dag, input_iterator=[3])["train"] == expected
    pipeline.run_pipeline_serial(dag, input_iterator=[3], output_dir=tmp_path)
    read = pipeline.tf_record_iterator(tfrecord_file=tmp_path / "train.tfrecord", proto=music.SequenceExample)
    assert list(read) == expected


def test_inputs_under_both_names_are_refused():
    with pytest.raises(TypeError, match="multiple values"):
        pipeline.load_pipeline(Halves(), inputs=[1], input_iterator=[2])


def test_statistics_are_logged_by_name(caplog):
    with caplog.at_level(logging.INFO, "typedflow"):
        statistics.log_statistics_list([statistics.Counter("b 5%", 1), statistics.Counter("a", 2)])
    assert caplog.messages == ["a: 2", "b 5%: 1"]


@pytest.mark.parametrize("form", [list, np.array])
def test_a_sequence_example_equals_the_encoders(form):
    encoding, melody = music.MelodyOneHotEncoding(), music.MonophonicMelody([60, -2, 62, -1])
    classes = encoding.classes(melody)
    inputs = np.eye(encoding.num_classes)[classes[:-1]].tolist()
    for labels in classes[1:], [[each] for each in classes[1:]]:
        assert music.make_sequence_example(form(inputs), form(labels)) == encoding.encode(melody)


@pytest.mark.parametrize(("options", "found"), [({}, 0), ({"filter_drums": False}, 1)])
def test_drums_may_be_kept(options, found):
    notes = [music.QuantizedNote(pitch, 4 * at, 4 * at + 4, is_drum=True) for at, pitch in enumerate(SCALE)]
    extractor = pipelines_common.MonophonicMelodyExtractor(min_bars=1, **options)
    assert len(extractor.transform(music.QuantizedSequence(tuple(notes)))) == found


class Encoder:
    def __init__(self, encode):
        self.encode = encode


@pytest.mark.parametrize(
    ("encoding", "cause"),
    [
        (object(), "no attribute 'encode'"),
        (music.MelodyOneHotEncoding, "missing 1 required"),
        (Encoder(lambda melody: melody[0]), "not subscriptable"),
        (Encoder(lambda melody: music.Example()), "it gives a typedflow.music.messages.Example"),
    ],
)
def test_an_encoder_that_cannot_serve_is_refused_at_once(encoding, cause):
    with pytest.raises(ConfigError, match=cause):
        music.EncoderPipeline(encoding)


def test_an_encoder_of_ones_own_serves_even_if_it_takes_only_some_melodies():
    def encode(melody):
        return music.make_sequence_example([], [{40: 0}[event] for event in melody])

    [example] = music.EncoderPipeline(Encoder(encode)).transform(music.MonophonicMelody([40]))
    assert example == music.make_sequence_example([], [0])
