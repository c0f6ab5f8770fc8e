"""Works out which cases the difference between two builds can affect. docs/method/changed-code.md has the rules."""
