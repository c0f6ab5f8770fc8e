"""A stand-in for cupti-python, which lists what the simulated device has run."""
