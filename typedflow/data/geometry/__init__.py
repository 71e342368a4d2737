"""Centres, normals, areas and distances."""
