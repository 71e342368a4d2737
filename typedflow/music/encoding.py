"""Melodies as one-hot training examples."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from typedflow.music.melodies import NO_EVENT, OCTAVE, MonophonicMelody
from typedflow.music.messages import Feature, FeatureList, FeatureLists, FloatList, Int64List, SequenceExample
from typedflow.schema.errors import CheckError, ConfigError

_MAJOR_SCALE = (0, 2, 4, 5, 7, 9, 11)
_SPECIAL_EVENTS = 2


@dataclass(frozen=True)
class MelodyOneHotEncoding:
    """Class 0 is no event, 1 ends a note, and the rest are the pitches in `[min_note, max_note)`.

    Args:
        min_note: The lowest pitch.
        max_note: The pitch above the highest; at least an octave above `min_note`.

    >>> MelodyOneHotEncoding(48, 84).classes(MonophonicMelody([60, -2, 62, -1]))
    [14, 0, 16, 1]
    """

    min_note: int = 48
    max_note: int = 84

    def __post_init__(self) -> None:
        if not 0 <= self.min_note <= self.max_note - OCTAVE <= 128 - OCTAVE:
            raise ConfigError(
                f"The pitches [{self.min_note}, {self.max_note}) cannot hold every melody. "
                "Give a range of at least an octave within [0, 128)."
            )

    @property
    def num_classes(self) -> int:
        """The length of a one-hot vector."""
        return self.max_note - self.min_note + _SPECIAL_EVENTS

    def classes(self, melody: MonophonicMelody) -> list[int]:
        """A class for each step, after the melody is moved to C major and into the range of pitches.

        It is centred in the range by octaves, and pitches that are still outside fold in by octaves.
        """
        counts = Counter(melody.events)
        if strange := [event for event in counts if not NO_EVENT <= event <= 127]:
            raise CheckError(f"A melody has the event {strange[0]}. Events are -2, -1 and pitches to 127.")
        pitches = {event: count for event, count in counts.items() if event >= 0}
        shift = self._transposition(pitches) if pitches else 0
        class_of = {
            event: (event if event < 0 else self._folded(event + shift) - self.min_note) + _SPECIAL_EVENTS
            for event in counts
        }
        return [class_of[event] for event in melody.events]

    def encode(self, melody: MonophonicMelody) -> SequenceExample:
        """`inputs` has the one-hot vector of each class but the last; `labels` each class but the first."""
        classes = self.classes(melody)
        inputs, labels = _serialized_steps(self.num_classes)
        example = SequenceExample()
        lists = example.feature_lists.feature_list
        lists["inputs"].MergeFromString(b"".join([inputs[each] for each in classes[:-1]]))
        lists["labels"].MergeFromString(b"".join([labels[each] for each in classes[1:]]))
        return example

    def _transposition(self, pitches: dict[int, int]) -> int:
        def notes_in_scale(key: int) -> int:
            return sum(count for pitch, count in pitches.items() if (pitch - key) % OCTAVE in _MAJOR_SCALE)

        key = max(range(OCTAVE), key=notes_in_scale)
        middle = (min(pitches) + max(pitches)) / 2 - key
        return OCTAVE * round(((self.min_note + self.max_note - 1) / 2 - middle) / OCTAVE) - key

    def _folded(self, pitch: int) -> int:
        if pitch < self.min_note:
            return self.min_note + (pitch - self.min_note) % OCTAVE
        if pitch >= self.max_note:
            return self.max_note - OCTAVE + (pitch - self.max_note) % OCTAVE
        return pitch


def make_sequence_example(
    inputs: Iterable[Iterable[float]], labels: Iterable[int | Iterable[int]]
) -> SequenceExample:
    """A training example with the feature lists "inputs" and "labels".

    Args:
        inputs: A vector of floats for each step.
        labels: An integer for each step, or several.

    >>> example = make_sequence_example([[1.0, 0.0], [0.0, 1.0]], [1, 0])
    >>> list(example.feature_lists.feature_list["labels"].feature[0].int64_list.value)
    [1]
    """
    vectors = [Feature(float_list=FloatList(value=vector)) for vector in inputs]
    each_step = (label if isinstance(label, Iterable) else [label] for label in labels)
    classes = [Feature(int64_list=Int64List(value=step)) for step in each_step]
    lists = {"inputs": FeatureList(feature=vectors), "labels": FeatureList(feature=classes)}
    return SequenceExample(feature_lists=FeatureLists(feature_list=lists))


@cache
def _serialized_steps(num_classes: int) -> tuple[list[bytes], list[bytes]]:
    """Each class as a list of one input and of one label.

    Joined messages parse as one longer list, which is many times faster than adding floats from Python.
    """
    every = range(num_classes)
    inputs = [Feature(float_list=FloatList(value=[float(each == hot) for each in every])) for hot in every]
    labels = [Feature(int64_list=Int64List(value=[hot])) for hot in every]
    return (
        [FeatureList(feature=[step]).SerializeToString() for step in inputs],
        [FeatureList(feature=[step]).SerializeToString() for step in labels],
    )
