"""A config's transforms and augmentations, on their way into the pipeline."""
