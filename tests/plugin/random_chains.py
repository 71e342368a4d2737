"""Seeded random pipelines of the built-in stages, as a program. mypy needs all of them before it starts."""

import random

COUNT = 500

PRELUDE = """\
from typedflow import MultiStagePipeline, When, source
from typedflow.stages import *

from cases.library import HasPosition, HasRadius, Legacy, Paired, Positions, Radius, RadiusOnly, Sample, Thin
from cases.library import InPascals, KeywordNet, MarkedSample, PackedSurface, RecordNet, Scored, height
"""

_POINT_SETS = (["surface_position", "surface_pressure"], ["volume_position", "volume_velocity"])
_RARE_KEYS = ["index", "radius", "a", "b", "supernode_idx", "surface_anchor_position"]
_MOTIONS = [
    "Center()",
    "RandomTranslation(0.1)",
    "RandomRotation('z', 10)",
    "RandomRotation('z', 10, kinds={'volume_velocity': 'vector'})",
    "RandomMirror('y', kinds={'volume_velocity': 'vector'})",
]
_ENDS = ["Paired", "HasPosition", "InPascals", "Scored", "PackedSurface"]


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def keys(self):
        """Mostly keys that belong together, so that many pipelines get past their first stages."""
        keys = self.random.sample(self.random.choice(_POINT_SETS), self.random.choice([1, 2, 2, 2]))
        strays = [key for key in [*_POINT_SETS[1], *_RARE_KEYS] if key not in keys]
        return [*keys, self.random.choice(strays)] if self.random.random() < 0.1 else keys

    def stage(self):
        pick, keys, count = self.random.choice, self.keys(), self.random.choice([4, 8])
        key, new = keys[-1], pick(["a", "b", "c", "d", "radius"])
        return pick(
            [
                f"PointSampling({keys}, {count})",
                f"AnchorPointSampling({keys}, {count}, keep_queries={pick([True, False])})",
                f"SupernodeSampling({key!r}, {count})",
                f"DropOutliers({keys[0]!r}, {keys[1:]}, max_value=1.0)",
                f"RenameKeys({ {key: new} })",
                f"DuplicateKeys({ {key: new} })",
                f"DropKeys([{key!r}])",
                f"ReplaceKey({key!r}, [{new!r}, 'e'])",
                f"ConcatTensor({keys}, {new!r}, dim={pick([0, 1, 1, -1])})",
                f"DefaultTensor({new!r}, {pick([1, 3])}, matching_item_key={key!r})",
                f"MomentNormalization({key!r}, {[0.0] * pick([1, 1, 3])}, [1.0])",
                f"PositionNormalization({keys[:1]}, [0.0], [1.0])",
                f"MomentNormalization({key!r}, [0.0], [1.0], dim={pick([0, 1, -1])})",
                f"ConcatTensor({self.random.sample(_POINT_SETS[0], 2)}, 'a', dim=1)",
                f"KNearestNeighbors({keys[0]!r}, 2)",
                f"Nondimensionalize({keys}, by={pick(['speed', 'speed', 'index'])!r})",
                pick(_MOTIONS),
                pick(["Radius()", "height", "RadiusOnly()", "Positions()", "Thin()", "Legacy()"]),
            ]
        )

    def perhaps(self):
        stage = self.stage()
        if self.random.random() < 0.85:
            return stage
        return f"When({self.random.choice(['True', 'False', 'bool'])}, {stage})"

    def on_batches(self):
        keys = self.keys()
        return self.random.choice(
            [
                f"BatchMomentNormalization({keys[0]!r}, [0.0], [1.0])",
                f"BatchPositionNormalization({keys[:1]}, [0.0], [1.0])",
                f"BatchRenameKeys({ {keys[0]: 'b'} })",
            ]
        )

    def collator(self):
        keys = self.keys()
        return self.random.choice(
            [
                f"DefaultCollator({keys})",
                f"ConcatSparseTensorCollator({keys}, create_batch_idx=True)",
                f"SparseTensorOffsetCollator('supernode_idx', {keys[0]!r})",
                f"FieldDecoderCollator({keys[0]!r}, {keys[1:]})",
                f"PadCollator({keys})",
            ]
        )

    def pipeline(self):
        pick = self.random.choice
        stages = [self.perhaps() for _ in range(self.random.randint(1, 4))]
        sample = pick(["Sample", "MarkedSample", "MarkedSample"])
        if self.random.random() < 0.3:
            collators = ", ".join(self.collator() for _ in range(self.random.randint(0, 2)))
            lists = f"[{', '.join(stages)}], [{collators}], [{pick(['', self.on_batches()])}]"
            model = pick(["", "", " >> KeywordNet()", " >> RecordNet()"])
            return f"MultiStagePipeline({lists}, input_type={sample}){model}"
        chain = " >> ".join(stages)
        chain = pick([chain, chain, f"({chain})", f"({chain}).named('inner')"])
        return f"(source({sample}) >> {chain}){pick(['', f'.expect({pick(_ENDS)})'])}"


def program():
    cases = (f"def case_{seed}() -> object: return {_Writer(seed).pipeline()}\n" for seed in range(COUNT))
    return PRELUDE + "".join(cases)
