"""MATLAB files of each version. SciPy writes all but 7.3."""

import h5py
import numpy as np
import scipy.io

VERSIONS = ("4", "6", "7", "7.3")
_CLASSES = {"float64": "double", "float32": "single", "bool": "logical"}


def save_mat(path, variables, version="7"):
    if version != "7.3":
        scipy.io.savemat(
            path, variables, format="4" if version == "4" else "5", do_compression=version == "7"
        )
        return path
    with h5py.File(path, "w", userblock_size=512) as file:
        _add(file, variables)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


def _add(group, variables):
    for name, value in variables.items():
        if isinstance(value, dict):
            _add(node := group.create_group(name), value)
            kind = "struct"
        else:
            value = np.atleast_2d(value)
            node = group.create_dataset(name, data=(value.view("u1") if value.dtype == bool else value).T)
            kind = _CLASSES.get(value.dtype.name, value.dtype.name)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
