"""The cases that nobody declared: those of the `wide` tier, of `opwatch sweep`, and the large ones for a GPU."""
