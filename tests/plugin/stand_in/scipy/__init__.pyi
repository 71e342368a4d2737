# The stages import SciPy, whose 400 modules would double the time of each run.
