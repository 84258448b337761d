"""The error that users see."""


class UserError(Exception):
    """An error that the user can correct. The message names the cause and the remedy."""


class SourceError(UserError):
    """A camera or stream cannot be opened, or was lost. The message never contains a password."""
