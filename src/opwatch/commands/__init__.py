"""One file for each command. The `opwatch` program and the asv plugin both call these."""
