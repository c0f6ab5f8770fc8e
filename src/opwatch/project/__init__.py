"""The config, and one record for each framework."""
