"""With this folder on PYTHONPATH, a new Python process starts with the simulated GPU."""

import os
import sys
from pathlib import Path

if "SIMULATED_GPU" in os.environ:
    sys.path.insert(0, str(Path(__file__).parents[3]))
    from tests.simulator import Settings, attach, simulator

    del sys.path[0]
    settings = Settings.parse(*os.environ["SIMULATED_GPU"].split())
    attach()
    simulator.apply(settings)
