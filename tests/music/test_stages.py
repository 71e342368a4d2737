import pickle
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.music.making import midi, tune
from typedflow import ConfigError, TypeMismatchException, debug
from typedflow.music import (
    EncoderPipeline,
    MelodyOneHotEncoding,
    MonophonicMelodyExtractor,
    Quantizer,
    SongPartition,
    TimeChangeSplitter,
    read_midi,
)


def test_the_stages_chain_pickle_and_pass_debug_mode():
    encoder = EncoderPipeline(MelodyOneHotEncoding(48, 84), name="OneHot")
    chain = TimeChangeSplitter() >> Quantizer() >> MonophonicMelodyExtractor() >> encoder
    with debug():
        (example,) = pickle.loads(pickle.dumps(chain)).transform(read_midi(midi(tune())))
    assert len(example.feature_lists.feature_list["labels"].feature) == 8 * 16 - 1


def test_melodies_cannot_come_from_a_sequence_that_was_not_quantized():
    with pytest.raises(TypeMismatchException, match="QuantizedSequence"):
        TimeChangeSplitter() >> MonophonicMelodyExtractor()


def test_kept_lengths_are_counted_in_bars():
    extractor = MonophonicMelodyExtractor(name="Tunes")
    extractor.transform(*Quantizer().transform(read_midi(midi(tune(), tune() * 5))))
    statistics = {each.name: each for each in extractor.get_stats()}
    lengths = statistics["Tunes_melody_lengths_in_bars"].counters
    assert {bucket: count for bucket, count in lengths.items() if count} == {8: 1, 30: 1}
    assert statistics["Tunes_melodies_truncated"].count == 1


@pytest.mark.parametrize(
    ("stage", "parameter", "value"),
    [
        (SongPartition, "eval_ratio", 10),
        (Quantizer, "steps_per_quarter", 0),
        (Quantizer, "steps_per_quarter", 2.5),
        (MonophonicMelodyExtractor, "min_bars", -1),
        (MonophonicMelodyExtractor, "max_steps", 0),
        (MonophonicMelodyExtractor, "gap_bars", 0),
    ],
)
def test_wrong_settings_fail_at_construction(stage, parameter, value):
    with pytest.raises(ConfigError, match=parameter):
        stage(**{parameter: value})


@pytest.mark.parametrize(
    ("example", "line"),
    [
        ("melody_dag.py", "DAGPipeline_MonophonicMelodyExtractor_melodies_discarded_too_short: 3"),
        ("tensor_dag.py", "features: (250, 4)"),
    ],
)
def test_the_dag_examples_run(example, line):
    if example == "tensor_dag.py":
        pytest.importorskip("torch")
    assert line in subprocess.check_output([sys.executable, ROOT / "examples" / example], text=True)
