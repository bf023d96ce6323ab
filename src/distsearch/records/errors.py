"""The one exception that users are meant to see."""


class UserError(Exception):
    """A mistake of the user's. The message is one line that names the cause and the way out."""


class Unsearchable(Exception):
    """One sentence cannot be searched. The message becomes the reason of its `skipped` records."""


class ConstraintFailure(Exception):
    """A line's constraint proved too hard to keep. The message becomes the reason of its `failed` records."""


def first_line(error: BaseException) -> str:
    """What a library's error says, cut to fit one of our messages."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
