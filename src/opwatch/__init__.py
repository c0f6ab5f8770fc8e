"""Track the speed of deep-learning operators across the history of their frameworks."""
