"""How a command fails."""


class CommandError(Exception):
    """Ends a command with this text and exit status 1."""
