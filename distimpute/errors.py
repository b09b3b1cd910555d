"""The one error that users are meant to see."""


class UserError(Exception):
    """Bad input. The message names the place, the cause and the cure; no traceback is shown."""
