"""The stages from a NoteSequence to training examples."""

from collections.abc import Sequence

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
    """Cuts a sequence wherever its metre or tempo changes."""

    def transform(self, item: NoteSequence) -> list[NoteSequence]:
        return split_at_time_changes(item)


class Quantizer(Pipeline[NoteSequence, QuantizedSequence]):
    """Snaps notes to a grid. A sequence that has no single grid is dropped and counted."""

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
    """Finds the melodies of each instrument, and counts those it leaves out."""

    def __init__(
        self,
        min_bars: int = 7,
        max_steps: int | None = 512,
        min_unique_pitches: int = 5,
        gap_bars: float = 1.0,
        ignore_polyphonic_notes: bool = False,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        min_bars = whole_number(f"{self.name}: min_bars", min_bars)
        min_unique_pitches = whole_number(f"{self.name}: min_unique_pitches", min_unique_pitches)
        if max_steps is not None:
            max_steps = whole_number(f"{self.name}: max_steps", max_steps, 1)
        if not gap_bars > 0:
            raise ConfigError(f"{self.name}: gap_bars is {gap_bars!r}. Give a number above 0.")
        self.rules = MelodyRules(min_bars, max_steps, min_unique_pitches, gap_bars, ignore_polyphonic_notes)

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
    """Turns a melody into the inputs and labels of a next-step model."""

    def __init__(self, encoding: MelodyOneHotEncoding, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.encoding = encoding

    def transform(self, item: MonophonicMelody) -> list[SequenceExample]:
        return [self.encoding.encode(item)]
