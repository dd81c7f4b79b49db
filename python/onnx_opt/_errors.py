"""What the program's exit statuses and warnings become."""

from typing import Any

Report = dict[str, Any]


class OnnxOptError(Exception):
    """Bad options or bad input. The message is the command line's."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        #: The JSON report, if the run got far enough to write one.
        self.report = report


class CheckFailedError(OnnxOptError):
    """Verification failed or a requirement is unmet, so no model was written."""


class OnnxOptWarning(UserWarning):
    """A partial check, a rewrite that was rolled back, and the like."""
