"""Float64 references that several families of operators share."""
