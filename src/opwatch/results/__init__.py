"""Everything that is stored in the results folder. docs/reference/results.md lists the files."""
