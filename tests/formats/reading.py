"""What a mesh file holds, as its reader gives it."""

import numpy as np

from typedflow.data.formats import open_file
from typedflow.schema.errors import DataError


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def mesh_of(path, block=(), time=None, wanted=None):
    return open_file(path, time, wanted).mesh([block] if isinstance(block, str) else block)


def values_of(path, name, block=(), time=None):
    mesh = mesh_of(path, block, time, [name])
    (at,) = mesh.associations(name)
    return mesh.array(name, at).tolist()


def everything(path):
    mesh = mesh_of(path, "*" if open_file(path).blocks() else ())
    arrays = {name: mesh.array(name, at) for at in ("point", "cell") for name in mesh.names(at)}
    return {"points": mesh.positions("point"), "centres": mesh.positions("cell"), **arrays}


def misread_cuts(file, read, lengths):
    """The lengths at which a file that is cut gives neither an error nor the whole file's values."""
    whole, right, misread = file.read_bytes(), read(), []
    for length in lengths:
        file.write_bytes(whole[:length])
        try:
            found = read()
        except DataError:
            continue
        if found.keys() != right.keys() or not all(np.array_equal(found[key], right[key]) for key in right):
            misread.append(length)
    file.write_bytes(whole)
    return misread
