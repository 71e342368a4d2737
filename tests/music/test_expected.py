"""The stages against what Magenta itself gives for real music."""

import json

import pytest

from typedflow import Counter, DAGPipeline, Input, Output, merge_statistics, tf_record_iterator
from typedflow.music import (
    EncoderPipeline,
    MelodyOneHotEncoding,
    MonophonicMelodyExtractor,
    NoteSequence,
    Quantizer,
    TimeChangeSplitter,
    read_midi,
)

# Its metre changes on a later track, and Magenta reads metres from the first track only.
METRE_ON_A_LATER_TRACK = "midi/note_seq/english3.mid"


@pytest.fixture(scope="module")
def expected(shared_data):
    return json.loads((shared_data / "melodies_expected.json").read_text())


@pytest.fixture(scope="module")
def sequences(shared_data, expected):
    found = {name: read_midi((shared_data / name).read_bytes()) for name in expected if "#" not in name}
    records = "tfrecord/notesequences.tfrecord"
    for index, sequence in enumerate(tf_record_iterator(shared_data / records, NoteSequence)):
        found[f"{records}#{index}"] = sequence
    return found


def results(sequence, split):
    splitter, quantizer = TimeChangeSplitter(), Quantizer()
    extractor = MonophonicMelodyExtractor(ignore_polyphonic_notes=split, name="MelodyExtractor")
    encoder = EncoderPipeline(MelodyOneHotEncoding(48, 84))
    head = {splitter: Input(NoteSequence), quantizer: splitter} if split else {quantizer: Input(NoteSequence)}
    outputs = {"melodies": extractor, "examples": encoder}
    dag = DAGPipeline({**head, extractor: quantizer, encoder: extractor, Output(): outputs})
    made = dag.transform(sequence)
    melodies = [
        {"events": melody.events, "classes": classes(example)}
        for melody, example in zip(made["melodies"], made["examples"], strict=True)
    ]
    counters = [
        each for each in merge_statistics(dag.get_stats()) if isinstance(each, Counter) and each.count
    ]
    return {
        "melodies": sorted(melodies, key=lambda melody: melody["events"]),
        "counters": {each.name.removeprefix("DAGPipeline_"): each.count for each in counters},
    }


def classes(example):
    lists = example.feature_lists.feature_list
    first = list(lists["inputs"].feature[0].float_list.value).index(1)
    return [first, *(step.int64_list.value[0] for step in lists["labels"].feature)]


def test_every_note_is_read(sequences, expected):
    assert len(expected) == 68
    assert {name: len(each.notes) for name, each in sequences.items()} == {
        name: each["notes"] for name, each in expected.items()
    }


@pytest.mark.parametrize("run", ["plain", "split"])
def test_melodies_classes_and_counters(sequences, expected, run):
    differing = [name for name in expected if results(sequences[name], run == "split") != expected[name][run]]
    assert differing == [METRE_ON_A_LATER_TRACK]


def test_a_metre_counts_on_any_track(sequences):
    counters = results(sequences[METRE_ON_A_LATER_TRACK], split=False)["counters"]
    assert counters == {"Quantizer_sequences_discarded_because_multiple_time_signatures": 1}
