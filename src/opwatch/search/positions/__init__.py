"""The search algorithms. They know only positions in a range and a function that compares two, so they do no I/O."""
