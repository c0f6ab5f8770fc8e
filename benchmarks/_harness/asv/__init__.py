"""Makes an asv class of a declaration, with one method for each metric and pass."""
