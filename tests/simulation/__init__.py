"""A simulated lab, for tests and simulations. It runs the real schedule on a virtual clock, and builds nothing."""
