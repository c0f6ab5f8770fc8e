"""Works out which cases can be affected by the difference between two builds. docs/footprints.md has the rules."""
