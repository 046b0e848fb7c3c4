"""The error for mistakes that a user can put right."""


class UserError(ValueError):
    """Its message names the cause and what to do; commands print it without a traceback."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def first_line(error: BaseException) -> str:
    """Enough of a library's error to quote in a message of ours."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
