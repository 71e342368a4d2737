"""The parts of a config that describe data: where cases lie, their splits and their statistics."""
