"""A case that is handed over mesh by mesh, and read by the code that reads a data set."""
