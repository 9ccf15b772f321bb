"""Keeps what a DICOM file says about its patient out of errors, warnings and logs."""

import logging
import threading
import warnings
from collections.abc import Callable
from typing import TypeVar

from tubemllm.errors import InputError

Result = TypeVar("Result")

# Warning filters and log levels belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()


def discreetly(action: Callable[[], Result], failure: str) -> Result:
    """Run `action` with pydicom silenced, as its messages quote the values that it dislikes."""
    logger = logging.getLogger("pydicom")
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            return action()
        except InputError as error:
            failure = str(error)
        except MemoryError:
            raise
        except Exception:  # The parser and decoders raise a dozen types on damaged data.
            pass
        finally:
            logger.setLevel(level)
    # Raised out here so that it keeps no link to the original.
    raise InputError(failure)
