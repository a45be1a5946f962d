"""The error that users see as one message."""


class UserError(Exception):
    """The call, the config or a whole file is wrong. The message names the cause and the way out."""
