"""The steps of `typedflow demo`, and the small project that they work on."""
