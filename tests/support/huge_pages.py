"""Memory in huge pages halves what it costs a large process to fork, as it does for each command."""

import ctypes
import re
import sys
from pathlib import Path

MADV_COLLAPSE = 25


def use_huge_pages():
    """For the memory that this process has now. A kernel that cannot do it changes nothing."""
    if sys.platform != "linux":
        return
    for span in re.findall(r"^(\w+)-(\w+) rw-p \w+ 00:00 ", Path("/proc/self/maps").read_text(), re.M):
        start, end = (int(address, 16) for address in span)
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), MADV_COLLAPSE)
