"""From "it got slower" to the commit and the function."""
