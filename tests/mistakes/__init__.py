"""Model-written mistakes after public bug reports. Each module has `wrong()` and its twin `right()`."""
