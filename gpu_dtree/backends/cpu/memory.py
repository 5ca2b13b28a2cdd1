"""The CPU's memory check. Past the limit of its container or machine, a process is simply killed."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

GROWTH_ROW_BYTES = 64
"""The least that growing a tree takes for each row, beside the table."""
_LEAST_CHECKED_BYTES = 1 << 24
_PROCESS, _GROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")


class HostCheck:
    """Compares a need that may rise with what this process could have had before it took any of it.

    Other processes are not counted, so a refusal is certain. Windows refuses an allocation at once by itself.
    """

    def __init__(self, needed: int) -> None:
        is_checked = needed >= _LEAST_CHECKED_BYTES and sys.platform != "win32"
        self._free, self._limit = min(_limits()) if is_checked else (sys.maxsize, "")
        self.require(needed)

    def has_room(self, more: int) -> bool:
        """Whether so much can be had beside the need."""
        return self._needed + more <= self._free

    def require(self, needed: int) -> None:
        self._needed = needed
        if needed > self._free:
            raise MemoryError(
                f"This fit needs at least {needed:,} bytes of memory on the CPU, but {self._limit} leaves "
                f"{max(0, self._free):,}. A sparse X takes as much as a dense one. Use fewer rows or columns."
            )


def _limits() -> Iterator[tuple[int, str]]:
    """The bytes that each limit leaves, with its name."""
    import resource

    page, mapped, resident, of_files = os.sysconf("SC_PAGE_SIZE"), 0, 0, 0
    with suppress(OSError):
        mapped, resident, of_files = map(int, (_PROCESS / "statm").read_text().split()[:3])
    held = (resident - of_files) * page
    yield os.sysconf("SC_PHYS_PAGES") * page - held, "the machine's memory"
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        yield limit - mapped * page, "the limit on its address space"
    for file in _group_limit_files():
        with suppress(OSError, ValueError):  # no such file, or "max"
            yield int(file.read_text()) - held, "its container's limit"


def _group_limit_files() -> Iterator[Path]:
    """Those of this process's control group and of each above it, in either version of cgroups."""
    with suppress(OSError):
        for line in (_PROCESS / "cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if file := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
                group = Path(name.lstrip("/"))
                yield from (_GROUPS / controller / each / file for each in (group, *group.parents))
