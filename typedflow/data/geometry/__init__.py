"""What is computed from a mesh: centres, normals, areas, distances, and which rows are neighbours."""
