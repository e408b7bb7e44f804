class UsageError(Exception):
    """A wrong call or unreadable input. The command prints it and exits 2."""
