"""Which device runs a job. Importing this package does not import CuPy.

choice.py   the `device` parameter: the CPU, or which GPU
status.py   whether a GPU is usable, and if not, why not
probe.py    trying a GPU through CuPy
faults.py   the reasons, each with a hint
driver.py   the driver's version, without starting CUDA
fork.py     whether this process was forked after CUDA started
"""
