"""The vertices are mirrored but the triangles keep their winding, so the normals computed from them point
inward. After a report to Assimp."""

from typing import Annotated, TypedDict

import torch
from jaxtyping import Float, Float32, Int64
from torch import Tensor
from torch.nn import functional as F

from typedflow import Indexes, Patch, computed, source


class Mesh(TypedDict):
    vertices: Float32[Tensor, "v 3"]
    faces: Annotated[Int64[Tensor, "f 3"], Indexes("v")]


class MirrorVertices(Patch[Mesh, Mesh]):
    augments = True

    def apply(self, sample: Mesh) -> Mesh:
        vertices = sample["vertices"] * torch.tensor([-1.0, 1.0, 1.0])
        return {"vertices": vertices, "faces": sample["faces"]}


class MirrorMesh(Patch[Mesh, Mesh]):
    augments = True

    def apply(self, sample: Mesh) -> Mesh:
        vertices = sample["vertices"] * torch.tensor([-1.0, 1.0, 1.0])
        return {"vertices": vertices, "faces": sample["faces"].flip(1)}


@computed
def face_normals(
    vertices: Float[Tensor, "v 3"], faces: Annotated[Int64[Tensor, "f 3"], Indexes("v")]
) -> Float[Tensor, "f 3"]:
    a, b, c = vertices[faces].unbind(1)
    return F.normalize(torch.linalg.cross(b - a, c - a), dim=1)


def wrong():
    return source(Mesh) >> MirrorVertices() >> face_normals


def right():
    return source(Mesh) >> MirrorMesh() >> face_normals
