"""The errors that users see as one message."""


class UserError(Exception):
    """The call, the config or a whole file is wrong. The message names the cause and the way out."""


class Unavailable(Exception):
    """The records are not known to be stored, and may be sent again later. The message is for operators."""
