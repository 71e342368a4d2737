"""Stages for other processes, which import this module by name."""

from dataclasses import dataclass

from tests.runners.jobs import die_once
from typedflow import Counter, Pipeline, Processor


@dataclass
class Text:
    text: str

    def SerializeToString(self):
        return self.text.encode()


class Repeat(Pipeline[int, Text]):
    """Gives 0, 1 or 2 texts, each with a random draw in it."""

    def __init__(self, marker=None):
        super().__init__()
        self.marker = marker

    def transform(self, item):
        if item == 13 and self.marker:
            die_once(self.marker)
        if item < 0:
            raise ArithmeticError("negative")
        self._set_stats([Counter("inputs", 1), Counter("texts", item % 3)])
        return [Text(f"{item} {draw}") for draw in self.rng().random(item % 3)]


class Spell(Processor[int, Text]):
    def __call__(self, item):
        return Text(str(item))


class Listing(Processor[int, list[int]]):
    """Breaks its promise in a way that only debug mode sees."""

    def __call__(self, item):
        return [item, "stray"]
