"""The stages that make a point set a graph."""
