from tests.emulator.controls import controls as _controls

from . import device as _device
from . import memory as _memory

is_hip = False


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        names = {2: "MemoryAllocation", 35: "InsufficientDriver", 100: "NoDevice", 101: "InvalidDevice"}
        super().__init__(f"cudaError{names.get(status, 'Unknown')}")
        self.status = status


def driverGetVersion():
    return 13000


def runtimeGetVersion():
    return 13000


def getDeviceCount():
    if not _controls.n_devices:
        raise CUDARuntimeError(100)
    return _controls.n_devices


def _checked(device):
    if not 0 <= device < getDeviceCount():
        raise CUDARuntimeError(101)
    return device


def getDevice():
    return _checked(_device._thread.device)


def setDevice(device):
    _device._thread.device = _checked(device)


def deviceSynchronize():
    _device.Device().synchronize()


class PointerAttributes:
    def __init__(self, device):
        self.device = device


def pointerGetAttributes(ptr):
    return PointerAttributes(_memory._allocation_at(ptr).device_id)


def memGetInfo():
    return _controls.capacity - _memory._pool.total_bytes(), _controls.capacity


def getDeviceProperties(device):
    _checked(device)
    return {
        "name": b"Emulated GPU",
        "major": 7,
        "minor": 5,
        "totalGlobalMem": _controls.capacity,
        "multiProcessorCount": 2,
        "maxThreadsPerMultiProcessor": 1024,
        "maxThreadsPerBlock": 1024,
        "sharedMemPerBlock": 48 * 1024,
        "l2CacheSize": 4 * 2**20,
        "warpSize": 32,
        "singleToDoublePrecisionPerfRatio": 32,
    }
