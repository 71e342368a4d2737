"""Other frameworks' names for typedflow's classes."""
