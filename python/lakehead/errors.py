"""What Lakehead raises. Each message says what failed, where, and what to do."""

import sys
import warnings
from pathlib import Path

from lakehead._printable import printable_lines


class Error(Exception):
    """Any failure of Lakehead's."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())


class NotFoundError(Error, LookupError):
    """Nothing is there. Check the name."""


class InvalidError(Error, ValueError):
    """The request, or data that is sound in itself, does not fit. Change one of them."""


class DamagedError(Error):
    """Stored bytes are not what their format allows. Rewrite them."""


class UnsupportedError(Error):
    """The request is sound, and Lakehead cannot serve it."""


class StorageError(Error, OSError):
    """The disk or the network failed. The same call may work later."""


class ConflictError(Error):
    """Another writer changed the table meanwhile. Start over."""


class LakeheadWarning(UserWarning):
    """Something that did not stop the work, such as a file that was skipped."""


def _warn(message: str) -> None:
    """Warns at the first caller outside the package."""
    package, frame, level = Path(__file__).parent, sys._getframe(), 1
    while frame.f_back and package in Path(frame.f_code.co_filename).parents:
        frame, level = frame.f_back, level + 1
    warnings.warn(printable_lines(message), LakeheadWarning, stacklevel=level)
