"""How a task or a check fails."""


class Failure(Exception):
    """Something did not go as it must. The message says what."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Failure(message)
