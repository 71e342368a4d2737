"""Stages that move a case in space. Each treats all keys of a case alike."""

import copy
import math
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure, per_thread
from typedflow.core.runtime.lazy import Lazy, edited, held
from typedflow.core.stage import RowWise, configuration
from typedflow.core.translate.values import as_ndarray
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.effects import Default, OnTensors, Shifts
from typedflow.schema.effects.frames import (
    CENTER,
    KINDS_ADVICE,
    FindsCenter,
    Turns,
    channels_of_kind,
    could_turn,
    is_width_of,
    kinds_among,
    lacks_kind,
    marked_kinds,
)
from typedflow.schema.errors import ConfigError
from typedflow.schema.marks import KindName
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.stages.case_values import CaseSpec, case_values, checked_number, floats_at
from typedflow.stages.keys import with_new_keys
from typedflow.stages.rows import bounds, checked_keys, form_at, tensor_at

AxisName: TypeAlias = Literal["x", "y", "z"]

# An orthogonal matrix and its determinant.
Turn: TypeAlias = tuple[NDArray[np.float64], int]

_Kinds: TypeAlias = Default[Literal["kinds"], None]

_AXES = get_args(AxisName)
# An average over a random rotation is taken at this many evenly spaced angles.
_ANGLES = 32


class InSpace:
    """What the stages that move positions share: they know each key's kind."""

    name: str
    kinds: dict[str, KindName] | None
    # Whether a data spec has settled the kinds, so that any other key is none of this stage's business.
    _settled = False

    def _keep_kinds(self, kinds: Mapping[str, KindName] | None) -> None:
        if not isinstance(kinds, Mapping | None):
            raise ConfigError(f"kinds must be a dict from keys to kinds, not {kinds!r}.")._at("kinds")
        for key, kind in (kinds or {}).items():
            _require_choice(f"The kind of {quoted(key)}", kind, get_args(KindName))
        self.kinds = None if kinds is None else dict(kinds)

    def for_spec(self, spec: CaseSpec) -> Self:
        """A copy that knows the kinds of a data spec's keys, besides its own."""
        spec.require_keys(self.name, self.kinds or ())
        self._require_dimensions(spec.dimensions)
        kinds: dict[str, KindName] = {
            key: "position" if field.role == "position" else "scalar" for key, field in spec.fields.items()
        }
        twin = copy.copy(self)
        kinds |= {**spec.kinds, **(self.kinds or {})}
        kinds |= {new: kinds[key] for new, key in spec.copies.items() if key in kinds}
        twin.kinds, twin._settled = kinds, True
        return twin

    def _require_dimensions(self, dimensions: int) -> None:
        """Refuse a space in which this stage means nothing."""

    def _kinds_of(self, record: AnyRecord) -> dict[str, str]:
        call = per_thread.call
        marked = marked_kinds(call.edge().produced) if call.frames else {}
        return kinds_among(record, {**marked, **(self.kinds or {})})

    def _positions(self, record: AnyRecord) -> dict[str, Tensor]:
        kinds = self._kinds_of(record)
        return {key: tensor_at(record, key) for key, kind in kinds.items() if kind == "position"}

    def _dimensions(self, sample: AnyRecord) -> int:
        widths = {key: x.shape[-1] if x.ndim else 0 for key, x in self._positions(sample).items()}
        if not widths:
            raise failure(f'none of {listed(sample)} is a position. Name one as a "position" under `kinds`.')
        if len(set(widths.values())) > 1:
            raise failure(f"the positions differ in width: {widths}.")
        dimensions = next(iter(widths.values()))
        self._require_dimensions(dimensions)
        return dimensions


class Center(
    InSpace,
    KeyStage[
        FindsCenter[
            Default[Literal["of"], Literal["surface_position"]], Default[Literal["key"], Literal["center"]]
        ],
        Shifts[_Kinds],
    ],
    OnTensors,
):
    """Moves all positions of a case so that the middle of one key is the origin.

    The middle is that of the bounding box. It stays in the sample, so that `inverse` can move the positions
    back.

    Args:
        of: The positions whose bounds count.
        key: The key under which the sample keeps the middle.
        kinds: Declares further keys as a `"position"`. Those that are marked `Kind("position")`, or whose
            name ends in `position`, are known already.
        name: The stage's name.

    >>> import torch
    >>> centred = Center()({"surface_position": torch.tensor([[0.0, 2.0], [4.0, 4.0]])})
    >>> centred["surface_position"].tolist(), centred["center"].tolist()
    ([[-2.0, -1.0], [2.0, 1.0]], [2.0, 3.0])
    """

    frame_free = True

    def __init__(
        self,
        of: str = "surface_position",
        key: str = CENTER,
        *,
        kinds: Mapping[str, KindName] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        (self.of,), (self.key,) = checked_keys([of], "of"), checked_keys([key], "key")
        self._keep_kinds(kinds)
        if not kinds_among([of], self.kinds):
            self.kinds = {**(self.kinds or {}), of: "position"}

    def __call__(self, sample: AnyRecord, /) -> Any:
        return self._shifted(_with_center(sample, self.of, self.key))

    def inverse(self, record: AnyRecord) -> dict[str, Any]:
        """The positions that are there, where they were. It needs the record's `key`."""
        moved = {
            key: x + case_values(record, self.key, self.name, key, x)
            for key, x in self._positions(record).items()
        }
        return {key: moved.get(key, value) for key, value in record.items() if key != self.key}

    def _undo(self, record: AnyRecord, edge: Edge) -> AnyRecord:
        twin = copy.copy(self)
        twin.kinds = {**marked_kinds(edge.produced), **(self.kinds or {})}
        return twin.inverse(record)

    def _shifted(self, sample: AnyRecord) -> dict[str, Any]:
        offset = (-tensor_at(sample, self.key)).tolist()
        return edited(sample, {key: shifted(x, offset, key) for key, x in self._positions(sample).items()})

    def in_two_parts(self) -> "tuple[FindCenter, CenterRows] | None":
        """Two stages that together do the same: one finds the middle, and a row-wise one subtracts it.

        A config's pipeline runs the second on the drawn rows only. A subclass may do more than these two,
        and so gives None.
        """
        if type(self) is not Center:
            return None
        rest = object.__new__(CenterRows)
        vars(rest).update(configuration(self), name=self.name)
        return FindCenter(self.of, self.key), rest


class FindCenter(KeyStage[FindsCenter[Literal["of"], Literal["key"]]], OnTensors):
    """The first half of `Center`: adds the middle of the bounds."""

    def __init__(self, of: str, key: str) -> None:
        super().__init__()
        self.of, self.key = of, key

    def __call__(self, sample: AnyRecord, /) -> Any:
        return _with_center(sample, self.of, self.key)


class CenterRows(Center, RowWise):
    """The second half of `Center`: subtracts the middle that the sample holds."""

    def __call__(self, sample: AnyRecord, /) -> Any:
        return self._shifted(sample)

    def _declared_contract(self) -> Contract:
        return Edits((Shifts(self.kinds, self.key),), on_tensors=True)


class RandomTranslation(InSpace, KeyStage[Shifts[_Kinds]], RowWise):
    """Moves all positions of a case by one random offset.

    Args:
        distance: The offset is uniform within ±`distance` on each axis. Give one length, or one for each
            axis.
        seed: Takes the place of the pipeline's seed.
        kinds: Declares further keys as a `"position"`, as for `Center`.
        name: The stage's name.
    """

    augments = True

    def __init__(
        self,
        distance: float | Sequence[float],
        seed: int | None = None,
        *,
        kinds: Mapping[str, KindName] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        lengths = distance if isinstance(distance, Sequence) and not isinstance(distance, str) else [distance]
        self.distance = tuple(checked_number("distance", each, least=0) for each in lengths)
        self.seed = seed
        self._keep_kinds(kinds)

    def __call__(self, sample: AnyRecord, /) -> Any:
        offset = (self.rng().uniform(-1, 1, self._dimensions(sample)) * self.distance).tolist()
        return edited(sample, {key: shifted(x, offset, key) for key, x in self._positions(sample).items()})

    def _require_dimensions(self, dimensions: int) -> None:
        if len(self.distance) not in (1, dimensions):
            raise ConfigError(f"{self.name} has {len(self.distance)} distances for {dimensions} axes.")._at(
                "distance"
            )


class Turning(InSpace, KeyStage[Turns[_Kinds]]):
    """Applies one orthogonal matrix to the positions, vectors and tensors."""

    # Whether it turns about the origin, and not about the case's own middle.
    about_origin = True

    def __init__(
        self, axis: AxisName, seed: int | None, kinds: Mapping[str, KindName] | None, name: str | None
    ) -> None:
        super().__init__(name=name)
        _require_choice("axis", axis, _AXES)
        self.axis = axis
        self.seed = seed
        self._keep_kinds(kinds)

    def for_spec(self, spec: CaseSpec) -> Self:
        twin, declared = super().for_spec(spec), {*spec.kinds, *(self.kinds or ())}
        for key, field in spec.fields.items():
            is_wide = could_turn(field.width, spec.dimensions) and field.role != "position"
            is_quantity = field.dtype == "float32" and not field.is_structure
            if is_wide and is_quantity and key in spec.used and key not in declared:
                raise ConfigError(
                    f"{self.name}: {lacks_kind(key, field.width == spec.dimensions)}. {KINDS_ADVICE} "
                    f"The data spec takes it, as in kinds: {{{key}: vector}}."
                )
        return twin

    @abstractmethod
    def _draw(self, dimensions: int) -> Turn | None:
        """This call's turn; None to leave the sample as it is."""

    @abstractmethod
    def _outcomes(self, dimensions: int) -> list[tuple[float, Turn]]:
        """The turns that it may draw, each with its chance."""

    def _outcomes_for(
        self, key: str, width: int, dimensions: int
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The chances, and for each what it does to the channels of a key that turns."""
        kind, outcomes = (self.kinds or {})[key], self._outcomes(dimensions)
        maps = [_channel_map(kind, width, turn) for _, turn in outcomes]
        return np.array([chance for chance, _ in outcomes]), np.array(maps)

    def __call__(self, sample: AnyRecord, /) -> Any:
        dimensions, kinds = self._dimensions(sample), self._kinds_of(sample)
        if not self._settled:
            self._require_kinds(sample, kinds, dimensions)
        turn = self._draw(dimensions)
        return edited(sample, {}) if turn is None else self._turned(sample, turn, kinds)

    def _turned(self, sample: AnyRecord, turn: Turn, kinds: Mapping[str, str]) -> dict[str, Any]:
        turned, dimensions = edited(sample, {}), len(turn[0])
        for key, kind in kinds.items():
            if kind == "scalar":
                continue
            x = floats_at(sample, key)
            is_square = kind == "tensor" and x.shape[-2:] == (dimensions, dimensions)
            channels = x.flatten(-2) if is_square else x
            if not x.ndim or not is_width_of(channels.shape[-1], kind, dimensions):
                raise failure(f"the {kind} {quoted(key)} has the shape {list(x.shape)} in {dimensions}-D.")
            moved = _times(channels, _channel_map(kind, channels.shape[-1], turn))
            turned[key] = moved.reshape(x.shape) if is_square else moved
        return turned

    def _require_kinds(self, sample: AnyRecord, kinds: Collection[str], dimensions: int) -> None:
        rows = {len(each) for each in self._positions(sample).values()} - {dimensions}
        for key, x in held(sample).items():
            if key in kinds or not (isinstance(x, Tensor | Lazy) and x.dtype.is_floating_point and x.shape):
                continue
            flat = len(x.shape) == 1
            if could_turn(x.shape[-1], dimensions, flat) and not (flat and x.shape[0] in rows):
                raise failure(f"{lacks_kind(key, x.shape[-1] == dimensions)}. {KINDS_ADVICE}")


class RandomRotation(Turning, RowWise):
    """Turns a case by a random angle, about an axis through the origin.

    Positions, vectors and tensors all turn; `Kind` says how. So each float key whose width could hold vectors
    or a tensor needs a kind: from a data spec, from a `Kind` in its type, or from `kinds`. A key that has
    none is a position if its name ends in `position`.

    Args:
        axis: `"x"`, `"y"` or `"z"`. A plane turns about `"z"`.
        degrees: The angle is uniform within ±`degrees`.
        seed: Takes the place of the pipeline's seed.
        kinds: From keys to their kinds: `"position"`, `"vector"`, `"pseudovector"`, `"tensor"`,
            `"symmetric_tensor"`, or `"scalar"` for values that stay.
        name: The stage's name.

    >>> import torch
    >>> rotate = RandomRotation("z", 10, seed=0, kinds={"normals": "vector"})
    >>> turned = rotate({"position": torch.eye(3), "normals": torch.eye(3)})
    >>> torch.equal(turned["position"], turned["normals"])
    True
    """

    augments = True

    def __init__(
        self,
        axis: AxisName,
        degrees: float,
        seed: int | None = None,
        *,
        kinds: Mapping[str, KindName] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(axis, seed, kinds, name)
        self.degrees = checked_number("degrees", degrees, least=0)

    def _draw(self, dimensions: int) -> Turn:
        return self._turn_by(self.rng().uniform(-self.degrees, self.degrees), dimensions)

    def _outcomes(self, dimensions: int) -> list[tuple[float, Turn]]:
        angles = np.linspace(-self.degrees, self.degrees, 2 * _ANGLES + 1)[1::2]
        return [(1 / _ANGLES, self._turn_by(each, dimensions)) for each in angles]

    def _turn_by(self, degrees: float, dimensions: int) -> Turn:
        angle = math.radians(degrees)
        first, second = ((_AXES.index(self.axis) + ahead) % 3 for ahead in (1, 2))
        matrix = np.eye(dimensions)
        matrix[first, first] = matrix[second, second] = math.cos(angle)
        matrix[second, first], matrix[first, second] = math.sin(angle), -math.sin(angle)
        return matrix, 1

    def _require_dimensions(self, dimensions: int) -> None:
        if dimensions != 3 and (dimensions, self.axis) != (2, "z"):
            raise ConfigError(
                f"{self.name} cannot turn {dimensions}-D positions about {quoted(self.axis)}."
            )._at("axis")


class RandomMirror(Turning, RowWise):
    """Mirrors a random share of the cases along one axis.

    Positions and vectors change their sign along that axis. A pseudovector, such as vorticity, changes it
    along the other axes instead. Keys need a kind as they do for `RandomRotation`.

    Args:
        axis: `"x"`, `"y"` or `"z"`. The mirror is the plane through the origin that is normal to it. In a
            config with a `grid`, it goes through the grid's middle.
        probability: The share of the samples that are mirrored.
        seed: Takes the place of the pipeline's seed.
        kinds: From keys to their kinds, as for `RandomRotation`.
        name: The stage's name.

    >>> import torch
    >>> mirror = RandomMirror("y", probability=1, kinds={"curl": "pseudovector"})
    >>> mirror({"position": torch.ones(1, 3), "curl": torch.ones(1, 3)})
    {'position': tensor([[ 1., -1.,  1.]]), 'curl': tensor([[-1.,  1., -1.]])}
    """

    def __init__(
        self,
        axis: AxisName,
        probability: float = 0.5,
        seed: int | None = None,
        *,
        kinds: Mapping[str, KindName] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(axis, seed, kinds, name)
        self.probability = checked_number("probability", probability, least=0, most=1)

    @property
    def augments(self) -> bool:
        """Whether it changes cases at random. A `Loader` for evaluation refuses such a stage."""
        return 0 < self.probability < 1

    def _draw(self, dimensions: int) -> Turn | None:
        return self._mirror(dimensions) if self.rng().random() < self.probability else None

    def _outcomes(self, dimensions: int) -> list[tuple[float, Turn]]:
        return [(self.probability, self._mirror(dimensions)), (1 - self.probability, (np.eye(dimensions), 1))]

    def _mirror(self, dimensions: int) -> Turn:
        return np.diag([-1.0 if axis == _AXES.index(self.axis) else 1.0 for axis in range(dimensions)]), -1

    def _require_dimensions(self, dimensions: int) -> None:
        if _AXES.index(self.axis) >= dimensions:
            raise ConfigError(f"{self.name}: {dimensions}-D positions have no axis {quoted(self.axis)}.")._at(
                "axis"
            )


def _require_choice(what: str, given: object, choices: Sequence[str]) -> None:
    if given not in choices:
        hint = did_you_mean(str(given).lower(), choices)
        error = ConfigError(f"{what} must be one of {listed(choices)}, not {quoted(given)}.{hint}")
        raise error._at(word=str(given), among=choices)


def _channel_map(kind: str, width: int, turn: Turn) -> NDArray[np.float64]:
    """The matrix by which a turn changes the channels of a kind."""
    matrix, sign = turn
    dimensions = len(matrix)
    if kind == "pseudovector":
        matrix = sign * (np.eye(1) if width == 1 and dimensions == 2 else matrix)
    elif kind in ("tensor", "symmetric_tensor"):
        matrix = np.kron(matrix, matrix).astype(np.float64)
    if kind == "symmetric_tensor":
        # VTK's order goes diagonal by diagonal: xx yy zz, xy yz, xz.
        pairs = [(row, row + band) for band in range(dimensions) for row in range(dimensions - band)]
        spread = np.zeros((dimensions, dimensions, channels_of_kind(kind, dimensions)))
        for channel, (row, column) in enumerate(pairs):
            spread[row, column, channel] = spread[column, row, channel] = 1
        matrix = matrix[[row * dimensions + column for row, column in pairs]] @ spread.reshape(
            len(matrix), -1
        )
    if width == len(matrix):
        return matrix
    return np.kron(np.eye(width // len(matrix)), matrix).astype(np.float64)


def _with_center(sample: AnyRecord, of: str, key: str) -> dict[str, Any]:
    points = form_at(sample, of)
    if not points.dtype.is_floating_point:
        raise failure(f"{quoted(of)} is {points.dtype}, but must hold floats.")
    if len(points.shape) != 2 or not points.shape[0]:
        raise failure(f"{quoted(of)} has the shape {list(points.shape)}, but must be rows of points.")
    low, high = bounds(sample, of)
    if not np.isfinite(middle := (low + high) / 2).all():
        raise failure(f"{quoted(of)} holds NaN or infinity, so it has no middle.")
    return with_new_keys(sample, {key: torch.tensor(middle, dtype=points.dtype, device=points.device)})


def shifted(x: Tensor, offset: list[float], key: str) -> Tensor:
    if x.shape[-1:] != (len(offset),) or not x.is_floating_point():
        raise failure(f"the position {quoted(key)} must be {len(offset)} floats wide, not {list(x.shape)}.")
    if (array := as_ndarray(x)) is None:
        return x + x.new_tensor(offset)
    # Column by column is several times faster than broadcasting over rows of three.
    moved = np.empty(array.shape, array.dtype)
    for column, amount in enumerate(offset):
        np.add(array[..., column], amount, out=moved[..., column])
    return torch.from_numpy(moved)


def _times(x: Tensor, matrix: NDArray[np.float64]) -> Tensor:
    """`matrix` applied to each row. On so few columns, NumPy is five times faster than torch."""
    if (array := as_ndarray(x)) is None:
        return x @ x.new_tensor(matrix.T)
    signs = matrix.diagonal()
    if np.count_nonzero(matrix) > np.count_nonzero(abs(signs) == 1):
        return torch.from_numpy(array @ np.ascontiguousarray(matrix.T, array.dtype))
    mirrored = array.copy()
    for column in np.flatnonzero(signs < 0):
        # NumPy 2.4's `negative` gives wrong values for a column of four float32s.
        mirrored[..., column] *= -1
    return torch.from_numpy(mirrored)
