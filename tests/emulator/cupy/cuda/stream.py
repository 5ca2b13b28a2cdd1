"""Streams and events.

Work is done at once, but it is not known to be done until something waits for it. Each queue keeps
a vector clock: the latest step of every other queue that it has waited for. Memory remembers the
steps that last used it, so work that no event or synchronisation orders is found out.
"""

import itertools as _itertools
import threading as _threading

from tests.emulator.controls import DeviceFault as _DeviceFault
from tests.emulator.controls import controls as _controls

from . import device as _device

_lock = _threading.RLock()
_queues = {}
_handles = _itertools.count(0x1000, 0x10)


class _Queue:
    def __init__(self, device, handle, blocking):
        self.device, self.handle, self.blocking = device, handle, blocking
        self.clock = {self: 0}
        self.finished = 0
        self.on_finish = []

    def wait_for(self, clock):
        for queue, step in clock.items():
            self.clock[queue] = max(step, self.clock.get(queue, 0))

    def step(self):
        """Queue one piece of work. The default stream and blocking ones wait for each other."""
        for other in _queues.values():
            linked = self.blocking and other.blocking and bool(self.handle) != bool(other.handle)
            if linked and other.device == self.device:
                self.wait_for(other.clock)
        self.clock[self] += 1
        return self.clock[self]

    def use(self, reads=(), writes=()):
        """Queue work on these allocations. Each is a (memory, first, stop)."""
        with _lock:
            step = self.step()
            for writing, spans in ((False, reads), (True, writes)):
                for memory, first, stop in spans:
                    self._check(memory, first, stop, writing)
                    memory._uses.setdefault(self, {})[first, stop, writing] = step

    def _check(self, memory, first, stop, writing):
        for other in memory._uses.keys() - {self}:
            awaited = max(other.finished, self.clock.get(other, 0))
            for (start, end, wrote), step in memory._uses[other].items():
                if step > awaited and (wrote or writing) and start < stop and first < end:
                    raise _DeviceFault("two streams use the same memory, and neither waits for the other")

    def when_finished(self, action):
        with _lock:
            self.on_finish.append((self.clock[self], action))


def _finish(clock):
    """The host waits for these steps."""
    with _lock:
        _controls.syncs += 1
        for queue, step in clock.items():
            queue.finished = max(queue.finished, step)
            while queue.on_finish and queue.on_finish[0][0] <= step:
                queue.on_finish.pop(0)[1]()


def _synchronize_device(device):
    with _lock:
        _finish({queue: queue.clock[queue] for queue in _queues.values() if queue.device == device})


def _queue_of(stream=None):
    stream, device = stream or get_current_stream(), _device._thread.device
    if stream.device_id not in (-1, device):
        raise _DeviceFault(f"a stream of device {stream.device_id} is used while device {device} is current")
    return stream._queue()


def get_current_stream(device_id=-1):
    return _device._thread.streams.get(_device._thread.device if device_id == -1 else device_id, Stream.null)


class Stream:
    null = None

    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self.ptr = 0 if null else next(_handles)
        self.device_id = -1 if null else _device.get_device_id()
        self.is_non_blocking = non_blocking
        self._outer = []

    def __eq__(self, other):
        return isinstance(other, Stream) and self.ptr == other.ptr

    def __hash__(self):
        return self.ptr

    def _queue(self):
        key = (self.device_id if self.ptr else _device._thread.device, self.ptr)
        with _lock:
            if key not in _queues:
                _queues[key] = _Queue(*key, not self.is_non_blocking)
            return _queues[key]

    def __enter__(self):
        self._outer.append(get_current_stream())
        return self.use()

    def __exit__(self, *error):
        self._outer.pop().use()

    def use(self):
        if self.ptr:
            _queue_of(self)
        _device._thread.streams[_device._thread.device] = self
        return self

    def synchronize(self):
        with _lock:
            self._queue().step()
            _finish(self._queue().clock)

    def record(self, event=None):
        event = event or Event(disable_timing=True)
        event.record(self)
        return event

    def wait_event(self, event):
        with _lock:
            self._queue().wait_for(event._clock)

    @property
    def done(self):
        self.synchronize()
        return True


Stream.null = Stream(null=True)


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._device, self._clock = _device.get_device_id(), {}

    def record(self, stream=None):
        queue = (stream or get_current_stream())._queue()
        if queue.device != self._device:
            raise _DeviceFault(f"an event of device {self._device} is recorded on device {queue.device}")
        with _lock:
            queue.step()
            self._clock = dict(queue.clock)

    def synchronize(self):
        _finish(self._clock)

    @property
    def done(self):
        self.synchronize()
        return True
