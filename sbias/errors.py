"""The error for mistakes that a user can put right."""


class UserError(ValueError):
    """Its message names the cause and the cure; commands print it without a traceback."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)
