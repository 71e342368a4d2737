"""The names that an HDF5 file gives to the axes of an array."""

from typing import Any

import numpy as np

from typedflow.data.config.axes import CASE, CHANNEL, TIME

# How netCDF marks an array that only stands for a dimension, and has no values.
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def axis_names(dataset: Any) -> tuple[str, ...]:
    """The names from The Well's attributes, or from HDF5's labels or scales; none unless all are named."""
    attributes, own = dataset.attrs, dataset.name.rpartition("/")[2]
    if "sample_varying" in attributes and (dimensions := dataset.file.get("dimensions")) is not None:
        varying = {CASE: attributes["sample_varying"], TIME: attributes.get("time_varying")}
        names = [name for name, varies in varying.items() if varies]
        if dataset.parent == dimensions:
            names.append(own)
        elif "dim_varying" in attributes:
            names += _texts(dimensions.attrs.get("spatial_dims", ()))
        names += [CHANNEL] * (dataset.ndim - len(names))
    elif dataset.is_scale:
        names = [] if _BARE_DIMENSION in "".join(_texts(attributes.get("NAME", ()))) else [own]
    else:
        names = [
            axis.label or (axis[0].name.rpartition("/")[2] if len(axis) else "") for axis in dataset.dims
        ]
    return tuple(names) if len(names) == dataset.ndim and all(names) else ()


def _texts(attribute: object) -> list[str]:
    return [
        each.decode() if isinstance(each, bytes) else str(each) for each in np.ravel(np.asarray(attribute))
    ]
