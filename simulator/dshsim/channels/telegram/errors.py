"""The errors that the Bot API returns."""


class TelegramApiError(Exception):
    """An error response. `code` is also the HTTP status."""

    def __init__(self, code: int, description: str, *, retry_after: int = 0) -> None:
        super().__init__(f"{code} {description}")
        self.code = code
        self.description = description
        self.retry_after = retry_after


class BadRequestError(TelegramApiError):
    def __init__(self, reason: str) -> None:
        super().__init__(400, f"Bad Request: {reason}")


class TooManyRequestsError(TelegramApiError):
    def __init__(self, retry_after: int) -> None:
        super().__init__(429, f"Too Many Requests: retry after {retry_after}", retry_after=retry_after)


class InvalidMarkupError(BadRequestError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"can't parse entities: {reason}")


class UnreadableRequestError(TelegramApiError):
    """An error of the HTTP layer below the Bot API: the response has no body, and the connection is closed."""
