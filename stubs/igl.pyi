# The parts of libigl that typedflow calls. The stub that it ships does not parse.
from collections.abc import Callable
from enum import Enum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Indices: TypeAlias = NDArray[np.int64]

class AABB:
    def init(self, V: _Floats, Ele: _Indices) -> None: ...
    def squared_distance(
        self, V: _Floats, Ele: _Indices, P: _Floats
    ) -> tuple[_Floats, _Indices, _Floats]: ...
    def intersect_ray_first(
        self, V: _Floats, Ele: _Indices, orig: _Floats, dir: _Floats
    ) -> tuple[_Indices, _Floats, _Floats]: ...

class SignedDistanceType(Enum):
    SIGNED_DISTANCE_TYPE_PSEUDONORMAL = 0

# To stubtest, compiled functions are no functions.
bfs_orient: Callable[[_Indices], tuple[_Indices, _Indices]]
boundary_facets: Callable[[_Indices], tuple[_Indices, _Indices, _Indices]]
fast_winding_number: Callable[[_Floats, _Indices, _Floats], _Floats]
point_mesh_squared_distance: Callable[[_Floats, _Floats, _Indices], tuple[_Floats, _Indices, _Floats]]
remove_duplicate_vertices: Callable[[_Floats, float], tuple[_Floats, _Indices, _Indices]]
signed_distance: Callable[
    [_Floats, _Floats, _Indices, SignedDistanceType], tuple[_Floats, _Indices, _Floats, _Floats]
]
unique_simplices: Callable[[_Indices], tuple[_Indices, _Indices, _Indices]]
winding_number: Callable[[_Floats, _Indices, _Floats], _Floats]
