"""Runs a command on the simulated GPU:  python -m tests.simulator [switch=value ...] python script.py"""

import os
import sys
from itertools import takewhile

from tests.simulator import Settings, obstacle
from tests.simulator.attaching import child_environment

switches = list(takewhile(lambda word: "=" in word, sys.argv[1:]))
command = sys.argv[1 + len(switches) :]
if problem := obstacle() if command else __doc__:
    sys.exit(problem)
os.execvpe(command[0], command, os.environ | child_environment(Settings.parse(*switches)))
