"""Finding the cases that are not like the others. One pass sketches each, and the checks see no more."""
