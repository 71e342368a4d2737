"""Running a pipeline over a data set: executors, input files and TFRecord files."""

__all__: list[str] = []
