"""One file for each family of file formats."""
