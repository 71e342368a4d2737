"""Real completion requests to basedpyright's language server, which loads no plugin."""

import pytest

from tests.conftest import ROOT
from tests.editors.language_server import basedpyright
from typedflow.aero.schemas import generate

SAMPLE, INPUTS, BATCH = {"position", "pressure"}, {"radius", "target"}, {"targets"}
AHMED = {"surface_position", "surface_features", "surface_pressure_target", "surface_friction_target"}

CASES = {
    "in a processor": (
        "class New(Processor[Sample, int]):\n    def __call__(self, item: Sample) -> int:\n        item",
        SAMPLE,
    ),
    "in a patch": (
        "class New(Patch[Inputs, Batch]):\n    def apply(self, sample: Inputs) -> Batch:\n        sample",
        INPUTS,
    ),
    "in a function": ("@stage\ndef new(item: Sample) -> int:\n    item", SAMPLE),
    "after >>": ("(source(Sample) >> Prepare())(sample)", INPUTS),
    "after a filter": ("(source(Sample) >> Twice() >> Prepare()).transform(sample)[0]", INPUTS),
    "after a fork": ("(source(Sample) >> Split()).transform(sample)", {"front", "back"}),
    "after a key stage and a typed one": ("(source(Sample) >> draw >> Prepare())(sample)", INPUTS),
    "after a patch and a typed stage": ("(source(Sample) >> Radius() >> Prepare())(sample)", INPUTS),
    "after key stages and expect": (
        "(source(Sample) >> draw >> Radius() >> rename).expect(Inputs)(sample)",
        INPUTS,
    ),
    "after a patch and expect": ("(source(Sample) >> Radius()).expect(HasRadius)(sample)", {"radius"}),
    "after a function and expect": ("(source(Sample) >> (lambda item: item)).expect(Sample)(sample)", SAMPLE),
    "after a typed sub-chain": ("part = draw >> Prepare()\n(source(Sample) >> part)(sample)", INPUTS),
    "after a sub-chain and expect": (
        "part = draw >> Radius() >> rename\n(source(Sample) >> part).expect(Inputs)(sample)",
        INPUTS,
    ),
    "after a sub-chain that expects": (
        "part = (Radius() >> rename).expect(Inputs).named('part')\n(source(Sample) >> part)(sample)",
        INPUTS,
    ),
    "after a multi-stage pipeline and expect": (
        "MultiStagePipeline([Prepare()], [Stack()]).expect(Batch)([sample])",
        BATCH,
    ),
    "over a loader": (
        "collate = MultiStagePipeline([Prepare()], [Stack()], input_type=Sample).expect(Batch)\n"
        "for batch in Loader([sample], collate):\n    batch",
        BATCH,
    ),
    "over a loader of a collator": (
        "for step, batch in enumerate(Loader([Prepare()(sample)], Stack(), batch_size=2)):\n    batch",
        BATCH,
    ),
    "over a loader of generated types": (
        "import schemas\n"
        "pipeline = AeroMultistagePipeline(config, sample=schemas.Sample, batch=schemas.Batch)\n"
        "for batch in Loader(open_dataset(config, sample=schemas.Sample), pipeline):\n    batch",
        AHMED,
    ),
    "of a data set": ("open_dataset(config, sample=Sample)[0]", SAMPLE),
    # What only the plugin can work out is not guessed.
    "none after a key stage alone": ("(source(Sample) >> rename)(sample)", set()),
}


@pytest.fixture(scope="module")
def keys_after(tmp_path_factory, program):
    folder = tmp_path_factory.mktemp("editor")
    generate(ROOT / "examples" / "configs" / "ahmedml.yaml", folder / "schemas.py")
    with basedpyright(folder) as server:
        yield lambda name, text: server.completions(
            folder / f"{name.replace(' ', '_')}.py", f'{program}{text}["'
        )


@pytest.mark.parametrize("case", CASES)
def test_keys_are_offered(keys_after, case):
    text, keys = CASES[case]
    assert keys_after(case, text) == keys
