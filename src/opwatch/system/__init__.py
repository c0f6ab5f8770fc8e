"""Files, locks, the machine, the console and errors."""
