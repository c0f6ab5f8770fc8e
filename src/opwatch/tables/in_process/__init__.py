"""Times a user's plain callables in the user's own process, so that closures, lambdas and notebooks work."""
