"""The same for time, graphs and grids. `<domain>_row`, an integer field, numbers each case's rows."""
