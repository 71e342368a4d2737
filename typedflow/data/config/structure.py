"""The sections `time`, `graph` and `grid`: how the time steps and the rows of a case are arranged."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from typedflow.data.config.axes import GridAxes
from typedflow.schema.errors import ConfigError
from typedflow.specs.base import ConfigModel, Integer
from typedflow.specs.forms import ANY_FORM, AS_MAPPING, AS_VALUE, BY_FORM, completed_as
from typedflow.specs.model import Name

_Positive = Annotated[Integer, Field(ge=1)]
_Spread = Annotated[FiniteFloat, Field(ge=0)]
_Output = Annotated[str, completed_as("output")]
_Domain = Annotated[Name, completed_as("domain")]


class TimeConfig(ConfigModel):
    """Makes each case a trajectory, and each sample a window of its time steps."""

    history: _Positive = 1
    """The number of time steps that a model is given. The last is the window's present."""
    horizon: _Positive = 1
    """The number of time steps that a model predicts at once."""
    stride: _Positive = 1
    """The distance between a window's time steps, counted in those of the files.

    A window starts at every time step of the files, whatever the stride.
    """
    target: Literal["state", "delta"] = "state"
    """Whether a target is the state itself, or its change from the time step before."""
    noise: Annotated[
        Annotated[_Spread, AS_VALUE] | Annotated[dict[_Output, _Spread], AS_MAPPING], BY_FORM, ANY_FORM
    ] = 0.0
    """The standard deviation of normal noise on the histories in training: one number, or one for each
    output.

    It is in the batch's units: under `normalize`, 0.01 is a hundredth of a standard deviation. The first
    delta starts from the noisy present, so a target always leads to the true state. `for_evaluation()`,
    `predict` and `rollout` add no noise.
    """
    uneven_steps: bool = False
    """Accepts time steps of unequal length, within a case or between cases.

    A batch then has their lengths as `time_step`, of shape `[batch, history + horizon - 1]`.
    """

    @property
    def length(self) -> int:
        """The number of time steps in a window."""
        return self.history + self.horizon

    def noise_of(self, key: str) -> float:
        """The standard deviation of the noise on one output."""
        return self.noise.get(key, 0) if isinstance(self.noise, Mapping) else self.noise


_EDGE_FORMS = 'edges are "mesh", {nearest: 8} or {radius: 0.1}. Give one of the three.'


def _as_mesh(given: object) -> object:
    if given != "mesh":
        raise ConfigError(_EDGE_FORMS)._at(word=str(given), among=["mesh"])
    return given


class Neighbours(ConfigModel):
    """Edges between rows that lie close together."""

    nearest: _Positive | None = None
    """Joins each row to this many of its nearest rows, so a row has that many edges or more."""
    radius: Annotated[FiniteFloat, Field(gt=0)] | None = None
    """Joins the rows that are at most this far apart, after the transforms and before normalizing."""

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if (self.nearest is None) == (self.radius is None):
            raise ConfigError(_EDGE_FORMS)
        return self


class GraphConfig(ConfigModel):
    """Makes one domain a graph, which is joined across a batch."""

    domain: _Domain
    """The domain whose rows are the nodes."""
    edges: Annotated[
        Annotated[Literal["mesh"], BeforeValidator(_as_mesh), AS_VALUE] | Annotated[Neighbours, AS_MAPPING],
        BY_FORM,
        ANY_FORM,
    ] = "mesh"
    """Which rows are joined: `mesh` for the mesh's own edges, `{nearest: 8}` or `{radius: 0.1}`.

    For point data, `mesh` joins the ends of the cells' edges. For cell data it joins cells that share a face,
    and for arrays on a grid the next points along each axis.
    """


class GridConfig(ConfigModel):
    """Makes one domain a grid, which keeps its shape in a batch."""

    domain: _Domain
    """The domain whose rows are the grid's points."""
    layout: Literal["channels_first", "channels_last"] = "channels_first"
    """Whether a batch is `[batch, width, x, y]` or `[batch, x, y, width]`."""
    axes: GridAxes = ()
    """The names of the grid's axes. By default they are those of the fields' `axes`, or else x, y and z."""
