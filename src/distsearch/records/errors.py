"""The one exception that users are meant to see."""


class UserError(Exception):
    """A mistake of the user's. The message is one line that names the cause and the way out."""
