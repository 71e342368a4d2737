"""Predicting for new geometry with nothing but a model and the state of its pipeline."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import Tensor

from typedflow.aero.config.steps import Offered
from typedflow.aero.handover.ranges import refuse_finer_mesh
from typedflow.aero.handover.state import PipelineState
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.aero.rolling.holding import GivenValues, Hold, held_rows
from typedflow.aero.rolling.rollouts import rollout
from typedflow.data.config.measured import PositionRange
from typedflow.data.formats import is_known
from typedflow.data.given.arguments import Training
from typedflow.data.given.case import GivenCase
from typedflow.data.given.trajectory import GivenTrajectory
from typedflow.data.grid_directions import require_directions
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.schema.wording import counted, did_you_mean, listed, quoted
from typedflow.specs.fields import SampleField, shape_key
from typedflow.support.extras import unseen_by_mypy
from typedflow.support.files import user_path
from typedflow.support.numbers import whole_number
from typedflow.surrogate.histories import TIME_AXIS
from typedflow.surrogate.prediction import predict

_Hold: TypeAlias = Hold | Callable[[Any], Hold]

# Where training took short cases as they were, a mesh is too coarse with so many times fewer rows than any.
_TIMES_COARSER = 4
_MESH_SUFFIXES = (".vtp", ".vtu", ".vts", ".vtr", ".vti", ".vtk")


class Prediction(dict[str, Tensor]):
    """What `Predictor.predict` returns: each output in physical units, in the order of the given rows.

    An output on a domain is `[rows, width]`, or in time `[rows, steps, width]`. It pickles as a plain dict.

    Args:
        outputs: The tensors, by their keys.
        case: What they were predicted for.
    """

    def __init__(self, outputs: Mapping[str, Tensor], case: GivenCase | GivenTrajectory) -> None:
        super().__init__(outputs)
        self._trajectory = case if isinstance(case, GivenTrajectory) else None
        self._case = case.present if isinstance(case, GivenTrajectory) else case

    @property
    def times(self) -> list[float] | None:
        """The times of the predicted time steps; None if neither input nor training tells their length."""
        return self._trajectory.times.predicted if self._trajectory else None

    def on_grid(self, key: str) -> Tensor:
        """An output on the config's `grid` in that grid's shape, laid out as one case of a batch.

        Args:
            key: The output.
        """
        grid, fields = self._case.grid, self._case.layout.fields
        keys = [each for each in self if grid and fields[each].domain == grid.domain]
        if grid is None or key not in keys:
            raise ConfigError(f"{quoted(key)} is no output on a grid.{did_you_mean(key, keys)}")
        return grid.shaped(self[key])

    def write_vtk(self, path: str | os.PathLike[str]) -> list[Path]:
        """Write copies of the given meshes with the outputs added, for ParaView; in time, a series.

        Args:
            path: A folder, or for a single domain the name of a VTK file, in time a .pvd. A file replaces
                only an earlier result for the same input.

        Returns:
            The files that were written.
        """
        place, case = user_path(path), self._case
        write: Callable[..., list[Path]] = unseen_by_mypy("typedflow.data.results").write_results
        fields = self._by_step(self._trajectory) if self._trajectory else self
        suffixes = (".pvd",) if self._trajectory else _MESH_SUFFIXES
        if place.suffix.lower() in suffixes:
            return write(
                case.layout, case.identity, fields, directory=place.parent, file=place.name, times=self.times
            )
        if is_known(place) and not place.is_dir():
            raise ConfigError(
                f"{place}: results are written as VTK files. End it in {suffixes[0]}, or name a folder."
            )
        return write(case.layout, case.identity, fields, directory=place, times=self.times)

    def _by_step(self, trajectory: GivenTrajectory) -> Iterator[dict[str, Tensor]]:
        for step, values in enumerate(
            zip(*(each.unbind(TIME_AXIS) for each in self.values()), strict=True), 1
        ):
            yield dict(zip(self, values, strict=True)) | trajectory.moving_positions(step)

    def __reduce__(self) -> tuple[type, tuple[dict[str, Tensor]]]:
        # VTK's readers do not pickle.
        return dict, (dict(self),)


class Predictor:
    """A trained model with all that it needs for new geometry. No config, statistics or data are read.

    Printed, it names the inputs that `predict` needs.

    Args:
        model: The model with its weights loaded, which is called as `predict` calls it.
        state: What `state_dict` gave of the pipeline that the model was trained with.
        stages: Your own steps that the config named. A state holds no code, and imports none. Each must
            come out with the settings, numbers and weights that it had, so it must not keep a time or rank.
        chunk_size: As for `predict`.
        device: As for `predict`.
        names: As for `predict`.

    >>> from typedflow import aero
    >>> specs = {"position_dim": 2, "volume_output_dims": {"velocity": 2}}
    >>> config = aero.AeroConfig.model_validate({"data_specs": specs, "num_volume_queries": 8})
    >>> state = aero.AeroMultistagePipeline(config).state_dict()
    >>> source = Predictor(lambda batch: {"volume_velocity": 2 * batch["volume_query_position"]}, state)
    >>> source
    <Predictor of "volume_velocity"; it needs "volume">
    >>> source.predict(volume=[[0, 1], [3, 0]])["volume_velocity"].tolist()
    [[0.0, 2.0], [6.0, 0.0]]
    """

    def __init__(
        self,
        model: Callable[..., Mapping[str, object] | Sequence[object]],
        state: Mapping[str, Any],
        stages: Iterable[Offered] = (),
        *,
        chunk_size: int | None = None,
        device: torch.device | str | None = None,
        names: Mapping[str, str] | None = None,
    ) -> None:
        if not callable(model):
            raise ConfigError(
                f"Predictor takes a model, not a {type(model).__name__}. Build the model, and load its "
                "weights with model.load_state_dict."
            )
        saved = PipelineState.read(state)
        if saved.statistics and not saved.normalizing.normalize and not saved.geometry.rows:
            raise ConfigError(
                'The state has statistics, but neither "normalize: true" nor a "dataset" section, so its '
                "data set may have normalized for itself, and the model would now get raw values. Call "
                'predict(model, pipeline, sample), or save the state of a config with "normalize: true".'
            )
        self.model = model
        self._chunk_size, self._device, self._names = chunk_size, device, names
        self._geometry, self._ranges, self._grid = saved.geometry, saved.ranges, saved.grid
        self._pipeline: AeroMultistagePipeline[Any, Any] = AeroMultistagePipeline(saved.config(stages))
        self._pipeline._saved_ranges = saved.ranges

    def __repr__(self) -> str:
        needed = self._training.needed
        outputs, grid = list(self._pipeline._plan.outputs), self._grid.domain if self._grid else None
        on_grid = [key for key, field in self._wanted.items() if field.domain == grid]
        needs = [*map(quoted, needed)]
        if time := self._pipeline.config.time:
            needs.append(f"the last {counted(time.history, 'time step')} of {listed(outputs)}")
        elif grid and not any(name in needed for name in (grid, *on_grid)):
            needs.append(quoted(shape_key(grid)))
        return f"<Predictor of {listed(outputs)}; it needs {', '.join(needs)}>"

    def predict(
        self,
        given: Mapping[str, object] | None = None,
        /,
        *,
        steps: int | None = None,
        hold: _Hold | None = None,
        times: GivenValues | None = None,
        extrapolate: bool = False,
        **inputs: object,
    ) -> Prediction:
        """The model's outputs at every given row, as `predict` or `rollout` gives them for such a case.

        Inputs are drawn as for the case at index 0 of a data set. Of a file with several blocks or times,
        those of training are read.

        **Derived features** need no argument, but each takes an array, or the mesh to derive it from. A mesh
        that gave distances but no rows in training, such as an STL, is given as `surface`; if there were
        several, give each under its feature's key. A state that was made without the data derives no normals
        or distances, and takes a mesh's points as its rows unless the config had `at`.

        **A coarse mesh**, with fewer rows than the model takes as inputs, gets further points evenly on its
        faces, the same each time. All rows then have an equal `area`, and given features are interpolated.
        With `when_short` or a count of `all`, that happens only below a quarter of the rows of any training
        case. If the model takes a derived `area`, it happens below half of them, and a mesh 4 times finer
        than training's is refused. Graphs of a mesh's edges, grids and moving meshes get no further points.

        **In time**, the history is an array `[rows, history, width]` under each output's key, oldest first.
        Or the domain is a file with several times, whose last ones are the history, or a list of meshes with
        one for each time step, whose first ones are. There an output is the array named by its key, or else
        the one that training read. An input that changed in training is needed for each time step: as an
        array whose axis of steps starts at the present, a list of meshes that goes on after the history, or a
        file's later times. A mesh is needed only once if it stood still in the first three training cases.
        A list with more meshes than the call uses is refused, unless their `TimeValue` agrees with `times`.

        **A graph** gets its edges and the numbers of its patches from the domain's mesh. Bare points need
        `<domain>_edge_index`, and so does a model whose edges were read from an array. A node type's key
        takes its numbers, or another file that has the patches.

        **A grid** takes a structured mesh, or arrays laid out as one case of a batch, such as
        `[width, steps, x, y]`, at any resolution. A width of 1 needs no axis. Positions may be left out if
        training had none; they then ran from 0 to 1, whereas a mesh gives its own. `<domain>_shape` gives the
        size if no array does.

        Args:
            given: Any of the `inputs` as a dict, which also serves keys named as an argument here.
            steps: In time, how many time steps to predict. By default one horizon.
            hold: In time, as for `rollout`; or a function that gives that for the first window, which has
                the keys that were derived, such as the numbers of patches.
            times: The times of the history, which choose among a file's; by default its last ones. They do
                not choose among a list of meshes. For a model with `uneven_steps`, the times to predict
                follow them.
            extrapolate: Whether to predict geometry or conditioning far outside the training range.
            **inputs: Under each domain's name, a mesh file, a PyVista mesh or an array of points. Under
                their keys, the conditioning, the features that are not derived from a mesh, and the
                history of each output that does not lie on the meshes.

        Raises:
            ExtrapolationError: The case is far outside the training range, or a grid's axes look swapped or
                reversed.
        """
        pipeline, config, training = self._pipeline, self._pipeline.config, self._training
        trajectory = None
        inputs = self._inputs(given, inputs, {"steps": steps, "hold": hold, "times": times})
        if config.time is None:
            case = GivenCase(training, inputs)
        else:
            steps = config.time.horizon if steps is None else whole_number("steps", steps, 1)
            trajectory = GivenTrajectory(training, config.time, inputs, times, steps)
            case = trajectory.present
        if not extrapolate:
            case.require_proportions()
        areas = self._derived_areas(inputs)
        added = {
            domain: count
            for domain in case.rows
            if self._can_fill(domain, trajectory)
            and (count := self._rows_to_add(case, domain, domain in areas))
        }
        # Draws depend on the index, so these are the draws of a data set's first case.
        sample: dict[str, Any] = {**(trajectory or case).read(added, extrapolate), "index": 0}
        if (grid := case.grid) and not extrapolate and (rows := self._geometry.rows.get(grid.domain)):
            key = config.data_specs.position_key(grid.domain)
            require_directions(rows.directions, key, sample[key], grid.shape, grid.axes)
        run: Callable[..., dict[str, Tensor]] = predict
        if trajectory:
            assert steps is not None
            later = trajectory.inputs(sample, added, extrapolate)
            run = partial(rollout, steps=steps, hold=self._held(hold, case, sample, steps), inputs=later)
        outputs = run(
            self.model,
            pipeline,
            sample,
            chunk_size=self._chunk_size,
            device=self._device,
            names=self._names,
            extrapolate=extrapolate,
        )
        # Only now, since a mesh in another unit has other areas too, and `predict` names that cause.
        for key in () if extrapolate else areas.values():
            refuse_finer_mesh(pipeline.config, pipeline._plan.steps.keys.steps, key, sample[key])
        for key, values in outputs.items():
            if (domain := pipeline._plan.outputs[key].domain) in added:
                outputs[key] = values[: case.rows[domain]].clone()
        return Prediction(outputs, trajectory or case)

    @property
    def _training(self) -> Training:
        return Training(self._pipeline.config.data_specs, self._geometry, self._wanted, self._grid)

    @cached_property
    def _wanted(self) -> dict[str, SampleField]:
        plan, wanted = self._pipeline._plan, {}
        for key, field in self._pipeline.config.sample_fields().items():
            if field.role == "auxiliary" and key not in plan.inputs:
                field = field._replace(optional=True)
            elif key in self._geometry.optional_keys and key not in plan.steps.keys.filled:
                # What the pipeline would make in its place is not what training had.
                field = field._replace(optional=False)
            if (not field.is_target or field.time_steps or key in plan.inputs) and field.role != "time_step":
                wanted[key] = field._replace(time_steps=0)
        return wanted

    def _inputs(
        self, given: object, keywords: Mapping[str, object], of_time: Mapping[str, object]
    ) -> dict[str, object]:
        if not isinstance(given := {} if given is None else given, Mapping):
            domain = next(each.domain for each in self._wanted.values() if each.domain)
            raise CheckError(f"Give each input under its name, as in predict({domain}=...).")
        if self._pipeline.config.time is None:
            keywords = {name: each for name, each in of_time.items() if each is not None} | dict(keywords)
        if twice := given.keys() & keywords.keys():
            raise CheckError(f"{quoted(min(twice))} is in the dict and among the arguments. Give it once.")
        inputs = {**given, **keywords}
        for key in (*of_time, "extrapolate"):
            if key in self._wanted and not self._wanted[key].optional and key not in inputs:
                raise CheckError(
                    f"The model takes {quoted(key)}, which is also an argument of predict. Give the model's "
                    f"in a dict, as in predict({{{quoted(key)}: ...}}, ...)."
                )
        return inputs

    def _held(self, hold: _Hold | None, case: GivenCase, sample: Mapping[str, Tensor], steps: int) -> Hold:
        """Resolves `hold` against the given rows, as the caller knows none of those that were added."""
        domains = {key: field.domain for key, field in self._wanted.items() if key in sample}
        given = {key: sample[key][: case.rows[each] if each else None] for key, each in domains.items()}
        outputs = {key: field for key, field in self._wanted.items() if field.is_target}
        held = held_rows(hold(given) if callable(hold) else hold, outputs, given, steps)
        return {key: (each.rows, each.values) for key, each in held.items()}

    def _can_fill(self, domain: str, trajectory: GivenTrajectory | None) -> bool:
        """Whether rows can be added. They would have no edges, grid index, integer values or motion."""
        return not (trajectory and trajectory.changes(domain)) and not any(
            field.dtype == "int64" and domain in (field.domain, field.describes) and not field.optional
            for field in self._wanted.values()
        )

    def _derived_areas(self, given: Mapping[str, object]) -> dict[str | None, str]:
        """By domain, the feature that holds its rows' areas, unless the caller gives those."""
        derived = self._geometry.derived
        return {
            field.domain: key
            for key, field in self._wanted.items()
            if field.role == "feature" and key in derived and derived[key].derive == "area"
            if given.get(key) is None and not field.optional
        }

    def _rows_to_add(self, case: GivenCase, domain: str, takes_areas: bool) -> int:
        """How many points to put on a domain's faces; 0 unless it has too few rows for the model's inputs."""
        plan, rows = self._pipeline._plan, case.rows[domain]
        inputs = [each for each in plan.sets if each.domain == domain and each.role != "query"]
        trained = self._ranges.get(self._pipeline.config.data_specs.position_key(domain))
        fewest = trained.least_rows if isinstance(trained, PositionRange) else 0
        needed = max((fewest if each.count == "all" else each.count for each in inputs), default=0)
        is_strict = plan.when_short == "error" and all(each.count != "all" for each in inputs)
        # Fewer rows than in training would each have a larger area.
        if takes_areas and case.has_faces(domain) and (2 * rows < fewest or (is_strict and rows < needed)):
            return max(needed * is_strict, fewest - rows)
        if rows >= (needed if is_strict else min(needed, fewest // _TIMES_COARSER)):
            return 0
        if case.has_faces(domain):
            return needed
        # A point model takes fewer rows as they are.
        if is_strict and any(each.role != "input" or not each.outputs for each in inputs):
            raise CheckError(
                f"The model takes {needed} points of {quoted(domain)} as its input, but it has "
                f"{counted(rows, 'row')}, and no faces to put more on. Give points that cover the whole "
                "domain, with any probes among them."
            )
        return 0
