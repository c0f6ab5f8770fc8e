"""What the author of an operator writes: its attributes, cases and inputs."""
