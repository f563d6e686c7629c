"""Disk space that is set aside, so that a rollback can write its links and includes on a full disk.

It comes in pieces, each with an inode of its own. Whatever filled the disk may take a freed piece before
the rollback does, and then the next piece is tried.
"""

import errno
import os
from collections.abc import Callable
from typing import TypeVar

from runner.targets.nginx.connector import Connector, Remove, Step, WriteFile
from runner.targets.nginx.survey import Survey

T = TypeVar("T")
_PIECES = [f"reserve/{number}" for number in range(8)]
_PIECE_BYTES = 32 << 10


def refill(survey: Survey) -> list[Step]:
    # Random bytes, since some file systems compress.
    return [WriteFile(piece, os.urandom(_PIECE_BYTES)) for piece in _PIECES if piece not in survey.seen.names]


def freeing_space_for(connector: Connector, action: Callable[[], T]) -> T:
    """Do `action`, which must be safe to repeat. Each time that it finds the disk full, free a piece."""
    for piece in _PIECES:
        try:
            return action()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        connector.apply([Remove(piece)])
    return action()
