"""The tour of `typedflow demo`, and the small project that it works on."""
