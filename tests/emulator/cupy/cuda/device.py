import threading as _threading

from . import runtime as _runtime
from . import stream as _stream


class _ThreadState(_threading.local):
    """As in CUDA, a new thread starts on device 0 and its default stream."""

    def __init__(self):
        self.device = 0
        self.outer_devices = []
        self.streams = {}


_thread = _ThreadState()


def _reset():
    _thread.__init__()
    for queue in _stream._queues.values():
        queue.finished = queue.clock[queue]
    _stream._queues.clear()


def get_device_id():
    return _runtime.getDevice()


class Device:
    def __init__(self, device=None):
        self.id = get_device_id() if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        outer = _thread.device
        self.use()
        _thread.outer_devices.append(outer)
        return self

    def __exit__(self, *error):
        _thread.device = _thread.outer_devices.pop()

    def use(self):
        _runtime.setDevice(self.id)
        return self

    def synchronize(self):
        _stream._synchronize_device(self.id)

    @property
    def compute_capability(self):
        return "{major}{minor}".format(**_runtime.getDeviceProperties(self.id))

    @property
    def mem_info(self):
        with self:
            return _runtime.memGetInfo()

    @property
    def attributes(self):
        properties = _runtime.getDeviceProperties(self.id)
        names = ("MultiProcessorCount", "MaxThreadsPerMultiProcessor", "L2CacheSize", "WarpSize")
        return {name: properties[name[0].lower() + name[1:]] for name in names}
