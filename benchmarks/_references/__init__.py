"""Float64 references that several families share."""
