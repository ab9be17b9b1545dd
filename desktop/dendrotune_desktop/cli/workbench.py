"""measure and sweep."""

COMMANDS = ()
