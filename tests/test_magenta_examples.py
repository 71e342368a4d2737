"""The behaviour that Magenta documents for its pipelines, with only the imports changed."""

import subprocess
import sys
from dataclasses import dataclass

import pytest

import typedflow
from tests.music.making import midi, tune
from typedflow import (
    Counter,
    DAGPipeline,
    Histogram,
    Input,
    Output,
    Pipeline,
    RandomPartition,
    Statistic,
    merge_statistics,
    music,
)
from typedflow.compat import magenta


@dataclass
class Wheat:
    sacks: int = 1


@dataclass
class Flour:
    grade: int = 0


@dataclass
class Bran:
    pass


@dataclass
class Bread:
    made_of: object = None


class Step(Pipeline):
    """A pipeline in Magenta's style, with any signature."""

    def __init__(self, name, takes, gives, work=None, counts=()):
        super().__init__(input_type=takes, output_type=gives, name=name)
        self.work = work or (lambda item: [gives()])
        self.counts = counts

    def transform(self, input_object):
        self._set_stats([Counter(name, count) for name, count in self.counts])
        return self.work(input_object)


def mill(name="Mill"):
    return Step(name, Wheat, Flour)


def sieve():
    return Step(
        "Sieve", Wheat, {"fine": Flour, "coarse": Bran}, lambda _: {"fine": [Flour()], "coarse": [Bran()]}
    )


def oven(takes=Flour, name="Oven"):
    return Step(name, takes, Bread, lambda item: [Bread(item)])


def printed(statistics):
    return [str(statistic) for statistic in statistics]


class TestPipeline:
    def test_signature_name_outputs_and_statistics(self):
        class Grinder(Pipeline):
            def __init__(self):
                super().__init__(input_type=Wheat, output_type=Flour, name="Grinder")

            def transform(self, wheat):
                fine, sacks, calls = Counter("fine"), Counter("sacks"), Counter("calls", 1)
                flours = []
                for grade in range(wheat.sacks):
                    if grade % 2:
                        flours.append(Flour(grade))
                        fine.increment()
                    sacks.increment()
                self._set_stats([fine, sacks, calls])
                return flours

        grinder = Grinder()
        assert (grinder.input_type, grinder.output_type, grinder.name) == (Wheat, Flour, "Grinder")
        assert grinder.transform(Wheat(5)) == [Flour(1), Flour(3)]
        assert printed(grinder.get_stats()) == ["Grinder_fine: 2", "Grinder_sacks: 5", "Grinder_calls: 1"]

    def test_dictionaries_in_and_out(self):
        def work(order):
            return {"flour": [Flour(n) for n in range(order["wheat"].sacks)], "label": [str(order["number"])]}

        takes, gives = {"wheat": Wheat, "number": int}, {"flour": Flour, "label": str}
        shop = Step("Shop", takes, gives, work, [("orders", 1), ("digits", 4)])
        assert (shop.input_type, shop.output_type) == (takes, gives)
        made = shop.transform({"wheat": Wheat(2), "number": 2024})
        assert made == {"flour": [Flour(0), Flour(1)], "label": ["2024"]}
        assert printed(shop.get_stats()) == ["Shop_orders: 1", "Shop_digits: 4"]

    def test_transform_is_required(self):
        class Idle(Pipeline):
            pass

        with pytest.raises(TypeError, match="transform"):
            Idle(Wheat, Flour, "Idle")

    def test_outputs_are_data_sets(self):
        assert typedflow.load_pipeline(mill(), [Wheat(), Wheat()]) == {"dataset": [Flour(), Flour()]}
        assert typedflow.load_pipeline(sieve(), [Wheat()]) == {"fine": [Flour()], "coarse": [Bran()]}


class TestStatistics:
    def test_counter(self):
        loaves, more = Counter("loaves"), Counter("loaves")
        loaves.increment()
        loaves.increment(5)
        assert str(loaves) == "loaves: 6"
        more.increment()
        loaves.merge_from(more)
        assert str(loaves) == "loaves: 7"

    def test_histogram(self):
        weights, more = Histogram("weights", [0, 1, 2, 3]), Histogram("weights", [0, 1, 2, 3])
        for weight in (0.0, 1.2, 1.9, 2.5):
            weights.increment(weight)
        assert str(weights) == "weights:\n  [0,1): 1\n  [1,2): 2\n  [2,3): 1"
        more.increment(0.1)
        more.increment(1.0, 3)
        weights.merge_from(more)
        assert str(weights) == "weights:\n  [0,1): 2\n  [1,2): 5\n  [2,3): 1"

    def test_merging_within_and_across_calls(self):
        step = Step("Mill", Wheat, Flour, counts=[("sacks", 1), ("sacks", 1), ("mice", 1), ("sacks", 0)])
        step.transform(Wheat())
        stats = step.get_stats()
        assert printed(stats) == ["Mill_sacks: 1", "Mill_sacks: 1", "Mill_mice: 1", "Mill_sacks: 0"]
        assert printed(merge_statistics(stats)) == ["Mill_sacks: 2", "Mill_mice: 1"]
        step.counts = [("sacks", 3), ("mice", 1)]
        step.transform(Wheat())
        stats += step.get_stats()
        assert printed(merge_statistics(stats)) == ["Mill_sacks: 5", "Mill_mice: 2"]

    def test_a_statistic_of_ones_own_needs_three_methods(self):
        class Largest(Statistic):
            def __init__(self, name, value):
                super().__init__(name)
                self.value = value

            def _merge_from(self, other):
                self.value = max(self.value, other.value)

            def copy(self):
                return Largest(self.name, self.value)

            def _pretty_print(self, name):
                return f"{name} <= {self.value}"

        assert printed(merge_statistics([Largest("load", 2), Largest("load", 7)])) == ["load <= 7"]


class TestDags:
    def test_a_line(self):
        first, last = mill(), oven()
        dag = DAGPipeline({first: Input(Wheat), last: first, Output("loaves"): last})
        assert dag.transform(Wheat()) == {"loaves": [Bread(Flour())]}

    def test_named_outputs_into_named_inputs(self):
        first, last = sieve(), oven({"fine": Flour, "coarse": Bran})
        dag = DAGPipeline({first: Input(Wheat), last: first, Output("loaves"): last})
        assert dag.transform(Wheat()) == {"loaves": [Bread({"fine": Flour(), "coarse": Bran()})]}

    def test_an_unnamed_output_takes_every_name(self):
        only = sieve()
        dag = DAGPipeline({only: Input(Wheat), Output(): only})
        assert dag.transform(Wheat()) == {"fine": [Flour()], "coarse": [Bran()]}

    def test_keys_fan_out_and_a_dictionary_joins(self):
        first, left, right = sieve(), Step("Weigh", Flour, int), Step("Label", Bran, str)
        last = oven({"grams": int, "label": str})
        dag = {
            first: Input(Wheat),
            left: first["fine"],
            right: first["coarse"],
            last: {"grams": left, "label": right},
            Output("loaves"): last,
        }
        assert DAGPipeline(dag).transform(Wheat()) == {"loaves": [Bread({"grams": 0, "label": ""})]}

    def test_keys_inside_a_dictionary(self):
        first, last = sieve(), oven({"crust": Bran, "crumb": Flour})
        crossed = {"crust": first["coarse"], "crumb": first["fine"]}
        dag = DAGPipeline({first: Input(Wheat), last: crossed, Output("loaves"): last})
        assert dag.transform(Wheat()) == {"loaves": [Bread({"crust": Bran(), "crumb": Flour()})]}

    def test_one_used_output_is_enough(self):
        only = sieve()
        dag = DAGPipeline({only: Input(Wheat), Output("flour"): only["fine"]})
        assert dag.transform(Wheat()) == {"flour": [Flour()]}

    def test_statistics_carry_both_names(self):
        first = Step("Mill", Wheat, Flour, counts=[("sacks", 5), ("mice", 2)])
        last = Step("Oven", Flour, Bread, counts=[("mice", 6), ("logs", 7)])
        dag = DAGPipeline({first: Input(first.input_type), last: first, Output("loaves"): last})
        assert dag.name == "DAGPipeline"
        dag.transform(Wheat())
        assert printed(dag.get_stats()) == [
            "DAGPipeline_Mill_sacks: 5",
            "DAGPipeline_Mill_mice: 2",
            "DAGPipeline_Oven_mice: 6",
            "DAGPipeline_Oven_logs: 7",
        ]

    def test_the_melody_dag_from_files_to_records(self, tmp_path):
        quantizer = music.Quantizer(steps_per_quarter=4)
        extractor = music.MonophonicMelodyExtractor(
            min_bars=7, min_unique_pitches=5, gap_bars=1.0, ignore_polyphonic_notes=False
        )
        encoder = music.EncoderPipeline(music.MelodyOneHotEncoding(48, 84))
        split = RandomPartition(music.SequenceExample, ["eval_melodies", "training_melodies"], [0.1])
        split.rand_func = iter([0.05, 0.5, 0.95]).__next__
        dag = {
            quantizer: Input(music.NoteSequence),
            extractor: quantizer,
            encoder: extractor,
            split: encoder,
            Output(): split,
        }
        for turn in range(3):
            (tmp_path / f"{turn}.mid").write_bytes(midi(tune(turn)))
        sequences = map(music.read_midi, typedflow.file_iterator(tmp_path, "mid"))
        typedflow.run_pipeline_serial(DAGPipeline(dag), sequences, tmp_path)

        def first_labels(name):
            examples = typedflow.tf_record_iterator(tmp_path / f"{name}.tfrecord", music.SequenceExample)
            steps = [each.feature_lists.feature_list["labels"].feature for each in examples]
            return [each[3].int64_list.value[0] for each in steps]

        assert (first_labels("eval_melodies"), first_labels("training_melodies")) == ([16], [18, 19])


def refused(error, dag):
    with pytest.raises(error):
        DAGPipeline(dag)


class TestExceptions:
    def test_the_form_of_the_dictionary(self):
        first = mill()
        sound = {first: Input(Wheat), Output("flour"): first}
        assert DAGPipeline(sound).output_type == {"flour": Flour}
        refused(typedflow.InvalidDAGException, {**sound, "oven": first})
        refused(typedflow.InvalidDAGException, {**sound, oven(): "mill"})
        refused(typedflow.InvalidDAGException, {**sound, oven(): [first]})
        refused(typedflow.InvalidDAGException, {**sound, oven({"fine": Flour}): {"fine": 3}})
        refused(typedflow.InvalidDAGException, {**sound, oven({"fine": Flour}): {3: first}})
        refused(typedflow.InvalidDAGException, {**sound, Input(Flour): first})
        refused(typedflow.InvalidDAGException, {**sound, oven(): Output("flour")})

    def test_one_name_twice(self):
        def line(first, last):
            return {first: Input(Wheat), last: first, Output("loaves"): last}

        assert DAGPipeline(line(mill("baker"), oven(name="miller"))).input_type is Wheat
        refused(typedflow.DuplicateNameException, line(mill("baker"), oven(name="baker")))

    @pytest.mark.parametrize(
        ("given", "wanted"),
        [(Bran, Flour), ({"fine": Bran}, {"fine": Flour}), ({"coarse": Flour}, {"fine": Flour})],
    )
    def test_types_that_differ(self, given, wanted):
        def line(gives):
            first, last = Step("Mill", Wheat, gives), oven(wanted)
            return {first: Input(Wheat), last: first, Output("loaves"): last}

        assert DAGPipeline(line(wanted)).output_type == {"loaves": Bread}
        refused(typedflow.TypeMismatchException, line(given))

    def test_a_cycle_apart_from_the_rest(self):
        knead, rest = Step("Knead", Flour, Flour), Step("Rest", Flour, Flour)
        refused(typedflow.BadTopologyException, {Output("flour"): Input(Flour), rest: knead, knead: rest})

    def test_a_cycle_behind_the_input(self):
        first, mix, keep = mill(), oven({"flour": Flour, "starter": Bran}), Step("Keep", Bread, Bran)
        dag = {
            first: Input(first.input_type),
            mix: {"flour": first, "starter": keep},
            keep: mix,
            Output(): {"loaves": mix, "starter": keep},
        }
        refused(typedflow.BadTopologyException, dag)

    def test_loose_ends(self):
        first, last = mill(), oven()
        fed = {first: Input(first.input_type)}
        refused(typedflow.NotConnectedException, {**fed, Output("loaves"): last})
        refused(typedflow.NotConnectedException, {**fed, Output(): {"flour": first, "loaves": last}})
        refused(typedflow.NotConnectedException, {**fed, last: first, Output("flour"): first})
        whole = DAGPipeline({**fed, last: first, Output(): {"flour": first, "loaves": last}})
        assert whole.transform(Wheat()) == {"flour": [Flour()], "loaves": [Bread(Flour())]}

    def test_inputs_and_outputs(self):
        first, other = mill(), oven()
        refused(typedflow.BadInputOrOutputException, {first: Input(first.input_type)})
        refused(typedflow.BadInputOrOutputException, {Output("flour"): first})
        both = {"flour": first, "loaves": other}
        refused(
            typedflow.BadInputOrOutputException, {first: Input(Wheat), other: Input(Flour), Output(): both}
        )

    def test_inputs_of_one_type_are_one_input(self):
        wind, water = mill("Wind"), mill("Water")
        dag = DAGPipeline({wind: Input(Wheat), water: Input(Wheat), Output(): {"wind": wind, "water": water}})
        assert dag.transform(Wheat()) == {"wind": [Flour()], "water": [Flour()]}

    @pytest.mark.parametrize("way", ["get_stats", "_set_stats"])
    @pytest.mark.parametrize("invalid", [["hello", Histogram("sizes", [1])], Counter("alone")])
    def test_statistics_that_are_none(self, way, invalid):
        def run(statistics):
            class Setting(Step):
                def transform(self, input_object):
                    self._set_stats(statistics)
                    return [Flour()]

            class Overriding(Step):
                def get_stats(self):
                    return statistics

            only = (Setting if way == "_set_stats" else Overriding)("Mill", Wheat, Flour)
            dag = DAGPipeline({only: Input(Wheat), Output("flour"): only})
            dag.transform(Wheat())
            return dag.get_stats()

        assert [type(each) for each in run([Counter("sacks"), Histogram("sizes", [1])])] == [
            Counter,
            Histogram,
        ]
        with pytest.raises(typedflow.InvalidStatisticsException):
            run(invalid)

    def test_outputs_and_dictionaries(self):
        wind, water = mill("Wind"), mill("Water")
        fed = {wind: Input(Wheat), water: Input(Wheat)}
        refused(typedflow.InvalidDictionaryOutput, {**fed, Output("flour"): {"wind": wind, "water": water}})
        refused(typedflow.InvalidDictionaryOutput, {wind: Input(Wheat), Output(): wind})

    def test_a_broken_promise(self):
        def run(made):
            only = Step("Mill", Wheat, Flour, lambda _: made)
            return DAGPipeline({only: Input(Wheat), Output("flour"): only}).transform(Wheat())

        assert run([Flour()]) == {"flour": [Flour()]}
        with pytest.raises(typedflow.InvalidTransformOutputException):
            run([Bran()])


class TestLaterSpellings:
    def test_they_are_aliases(self):
        assert (magenta.DagInput, magenta.DagOutput) == (Input, Output)
        assert magenta.MelodyExtractor is music.MonophonicMelodyExtractor
        assert magenta.InvalidDictionaryOutputError is typedflow.InvalidDictionaryOutput
        exceptions = [name for name in magenta.__all__ if name.endswith("Exception")]
        assert len(exceptions) == 8
        for name in exceptions:
            assert getattr(magenta, name.replace("Exception", "Error")) is getattr(typedflow, name)
        assert all(hasattr(magenta, name) for name in magenta.__all__)
        assert not hasattr(magenta, "DrumsExtractor")

    def test_only_the_music_names_need_the_music_extra(self):
        script = (
            "import sys; sys.modules['google.protobuf'] = None\n"
            "from typedflow.compat.magenta import DagInput; print('imported')\n"
            "from typedflow.compat.magenta import MelodyExtractor"
        )
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
        assert done.stdout == "imported\n"
        assert 'needs the "music" extra' in done.stderr
