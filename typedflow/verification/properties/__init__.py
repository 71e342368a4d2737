"""The promises that types imply, each tested by running a stage on changed input."""
