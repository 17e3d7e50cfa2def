"""What can go wrong with a call. A command that fails is a result, and raises nothing."""

from http import HTTPStatus


class Error(Exception):
    """The base of this package's errors."""

    transient = False
    """Whether the same request may succeed a little later."""


class ConfigError(Error):
    """The cluster's address or the credentials could not be loaded."""


class UnreachableError(Error, ConnectionError):
    """The API server did not answer, or its answer broke off."""

    def __init__(self, message: str, transient: bool = True) -> None:
        super().__init__(message)
        self.transient = transient


class ApiError(Error):
    """The API server, a manager or a pod refused a request."""

    def __init__(self, message: str, status: int = 0, from_streams: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.from_streams = from_streams
        self.transient = status in (HTTPStatus.TOO_MANY_REQUESTS, 500, 502, 503, 504)


class NotInstalledError(Error):
    """The cluster lacks CommandRun, or its streams API."""


class NameTakenError(Error):
    """A run or a workspace has that name and another spec."""


class DeletedError(Error):
    """The run or the workspace is gone."""


class NoManagerError(Error):
    """No manager has started or ended a run within its start timeout. The run has been canceled."""


class WorkspaceError(Error):
    """A workspace was refused, has lost its files, or did not become ready in time."""


class IncompleteError(Error):
    """All that there is of an output or a directory was delivered, but it is not whole."""


def has_status(error: BaseException, *statuses: HTTPStatus) -> bool:
    return isinstance(error, ApiError) and error.status in statuses
