"""Everything that is stored in the results folder. docs/results.md lists the files."""
