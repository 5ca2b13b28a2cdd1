from tests.emulator.controls import controls as _controls


class NVRTCError(RuntimeError):
    pass


def getVersion():
    if not _controls.has_nvrtc:
        raise RuntimeError('Failure finding "libnvrtc.so.13": No such file: libnvrtc.so.13')
    return 13, 0


def getSupportedArchs():
    getVersion()
    return 75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121
