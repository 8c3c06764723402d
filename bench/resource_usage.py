"""Runs a command, and prints the seconds it took and its peak resident KiB.

A child's ru_maxrss starts at the size of the process that spawned it. This script imports next to
nothing so as to be a parent of a few MiB, where the benchmark itself would set a far higher floor.
"""

import os
import sys
import time

if __name__ == "__main__":
    start_time = time.monotonic()
    stdout_to_stderr = [(os.POSIX_SPAWN_DUP2, 2, 1)]
    pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=stdout_to_stderr)
    _, status, usage = os.wait4(pid, 0)
    print(time.monotonic() - start_time, usage.ru_maxrss)
    sys.exit(os.waitstatus_to_exitcode(status))
