"""The stages from a NoteSequence to training examples."""

import reprlib
from collections.abc import Sequence
from typing import Any

from typedflow.core.kinds import Pipeline
from typedflow.core.statistics import Counter, Histogram, Statistic
from typedflow.music.drops import Drop
from typedflow.music.encoding import MelodyOneHotEncoding
from typedflow.music.melodies import MelodyRules, MonophonicMelody, extract_melodies
from typedflow.music.messages import NoteSequence, SequenceExample
from typedflow.music.quantizing import QuantizedSequence, quantize
from typedflow.music.timing import split_at_time_changes
from typedflow.schema.errors import ConfigError
from typedflow.support.numbers import whole_number


class TimeChangeSplitter(Pipeline[NoteSequence, NoteSequence]):
    """Cuts a sequence wherever its metre or tempo changes.

    Each piece starts at time 0, and notes that sound across a cut are clipped.
    """

    def transform(self, item: NoteSequence) -> list[NoteSequence]:
        return split_at_time_changes(item)


class Quantizer(Pipeline[NoteSequence, QuantizedSequence]):
    """Snaps notes to a grid. A sequence that has no single grid is dropped and counted.

    Times round to the nearest step, halves upwards, and every note lasts at least one step. Until the first
    mark, the metre is 4/4 and the tempo 120. The counters are `sequences_discarded_because_` followed by
    `multiple_time_signatures`, `multiple_tempos`, `bad_time_signature`, `bad_tempo`, `bad_notes` or
    `too_long`.

    Args:
        steps_per_quarter: How fine the grid is.
        name: The stage's name, which begins those of its counters.
    """

    def __init__(self, steps_per_quarter: int = 4, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.steps_per_quarter = whole_number(f"{self.name}: steps_per_quarter", steps_per_quarter, 1)

    def transform(self, item: NoteSequence) -> list[QuantizedSequence]:
        quantized = quantize(item, self.steps_per_quarter)
        if isinstance(quantized, Drop):
            self._set_stats([Counter(quantized.counter, 1)])
            return []
        return [quantized]


class MonophonicMelodyExtractor(Pipeline[QuantizedSequence, MonophonicMelody]):
    """Finds the melodies of each instrument, and counts those it leaves out.

    A melody starts on a bar line, and runs until a long silence. Notes of velocity 0 are left out, and
    overlapping notes are cut short. The counters are `non_integer_steps_per_bar`,
    `polyphonic_tracks_discarded`, `melodies_discarded_too_short`, `melodies_discarded_too_few_pitches` and
    `melodies_truncated`. The histogram `melody_lengths_in_bars` is of the melodies that are kept.

    Args:
        min_bars: Shorter melodies are dropped.
        max_steps: Longer ones are cut; None keeps any length.
        min_unique_pitches: Melodies with fewer pitch classes, after that cut, are dropped.
        gap_bars: A silence this long ends a melody.
        ignore_polyphonic_notes: Keep a chord's highest note, instead of giving up the instrument.
        name: The stage's name, which begins those of its counters.
        filter_drums: Whether drums are left out.
    """

    def __init__(
        self,
        min_bars: int = 7,
        max_steps: int | None = 512,
        min_unique_pitches: int = 5,
        gap_bars: float = 1.0,
        ignore_polyphonic_notes: bool = False,
        *,
        name: str | None = None,
        filter_drums: bool = True,
    ) -> None:
        super().__init__(name=name)
        min_bars = whole_number(f"{self.name}: min_bars", min_bars)
        min_unique_pitches = whole_number(f"{self.name}: min_unique_pitches", min_unique_pitches)
        if max_steps is not None:
            max_steps = whole_number(f"{self.name}: max_steps", max_steps, 1)
        if not gap_bars > 0:
            raise ConfigError(f"{self.name}: gap_bars is {gap_bars!r}. Give a number above 0.")
        self.rules = MelodyRules(
            min_bars, max_steps, min_unique_pitches, gap_bars, ignore_polyphonic_notes, filter_drums
        )

    def transform(self, item: QuantizedSequence) -> list[MonophonicMelody]:
        found = extract_melodies(item, self.rules)
        if Drop.UNEVEN_BARS in found.drops:
            self._set_stats([Counter(Drop.UNEVEN_BARS.counter, 1)])
            return []
        drops = (Drop.POLYPHONIC, Drop.TOO_SHORT, Drop.FEW_PITCHES)
        self._set_stats(
            [
                *(Counter(drop.counter, found.drops.count(drop)) for drop in drops),
                Counter("melodies_truncated", found.truncated),
                self._lengths(found.melodies),
            ]
        )
        return found.melodies

    def _lengths(self, melodies: Sequence[MonophonicMelody]) -> Statistic:
        least = self.rules.min_bars
        buckets = {0, 1, 10, 20, 30, 40, 50, 100, 200, 500, least // 2, least - 1, least, least + 1}
        lengths = Histogram("melody_lengths_in_bars", sorted(buckets))
        for melody in melodies:
            lengths.increment(len(melody) // melody.steps_per_bar)
        return lengths


class EncoderPipeline(Pipeline[MonophonicMelody, SequenceExample]):
    """Turns a melody into the inputs and labels of a next-step model.

    Args:
        encoding: A `MelodyOneHotEncoding`, or an object whose `encode(melody)` returns
            `make_sequence_example(inputs, labels)`. That is tried on one melody at construction.
        name: The stage's name.
    """

    def __init__(self, encoding: MelodyOneHotEncoding, *, name: str | None = None) -> None:
        super().__init__(name=name)
        if not isinstance(encoding, MelodyOneHotEncoding) and (fault := _fault_in_encoder(encoding)):
            raise ConfigError(
                f"{self.name} cannot use {reprlib.repr(encoding)}: {fault}. Give typedflow's "
                "MelodyOneHotEncoding(48, 84), or an object whose encode(melody) gives its SequenceExample."
            )
        self.encoding = encoding

    def transform(self, item: MonophonicMelody) -> list[SequenceExample]:
        return [self.encoding.encode(item)]


def _fault_in_encoder(encoding: Any) -> str | None:
    try:
        example = encoding.encode(MonophonicMelody([60, 62, 64, 65] * 4))
    except (AttributeError, TypeError) as error:
        return str(error)
    except Exception:
        # It may object to this melody alone.
        return None
    kind = type(example)
    return None if isinstance(example, SequenceExample) else f"it gives a {kind.__module__}.{kind.__name__}"
