// The part of CUDA's runtime that CuPy calls. attach.py points each `cudaX` at `simulated_cudaX`.
#include <cuda_runtime_api.h>

#include <chrono>

#include "device.h"

using streams::Event, streams::Stream;

// The body may return a status; if it does not, the call has succeeded.
#define RUNTIME(name, parameters, ...)     \
  EXPORT int simulated_##name parameters { \
    LOCK;                                  \
    __VA_ARGS__;                           \
    return OK;                             \
  }
#define START \
  if (const int status = start_cuda()) return status

namespace {

constexpr int N_MULTIPROCESSORS = 132;
constexpr u64 QUERIES_UNTIL_DONE = 1024;  // so that a host which only polls an event still gets on

int attribute(int which) {
  switch (which) {
    case cudaDevAttrMaxThreadsPerBlock:
    case cudaDevAttrMaxBlockDimX:
    case cudaDevAttrMaxBlockDimY: return 1024;
    case cudaDevAttrMaxBlockDimZ: return 64;
    case cudaDevAttrMaxGridDimX: return INT32_MAX;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ: return 65535;
    case cudaDevAttrWarpSize: return 32;
    case cudaDevAttrMultiProcessorCount: return N_MULTIPROCESSORS;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return 2048;
    case cudaDevAttrMaxSharedMemoryPerBlock: return DEFAULT_SHARED;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return MOST_SHARED;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return MOST_SHARED + 1024;
    case cudaDevAttrComputeCapabilityMajor: return settings.capability / 10;
    case cudaDevAttrComputeCapabilityMinor: return settings.capability % 10;
    case cudaDevAttrIntegrated: return settings.integrated;
    case cudaDevAttrUnifiedAddressing: return 1;
    default: return 0;
  }
}

cudaDeviceProp properties() {
  cudaDeviceProp found = {};
  strcpy(found.name, "Simulated GPU");
  found.major = attribute(cudaDevAttrComputeCapabilityMajor);
  found.minor = attribute(cudaDevAttrComputeCapabilityMinor);
  found.integrated = settings.integrated;
  found.totalGlobalMem = settings.capacity;
  found.multiProcessorCount = N_MULTIPROCESSORS;
  found.warpSize = 32;
  return found;
}

cudaPointerAttributes describe_pointer(void* pointer) {
  if (memory::on_device((u64)pointer))
    return {cudaMemoryTypeDevice, memory::device_of((u64)pointer), pointer, nullptr};
  if (memory::is_pinned((u64)pointer)) return {cudaMemoryTypeHost, current_device, pointer, pointer};
  return {cudaMemoryTypeUnregistered, cudaInvalidDeviceId, nullptr, pointer};
}

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

// clang-format off

// Errors and devices.

EXPORT const char* simulated_cudaGetErrorName(int status) {
  return status == cudaErrorMemoryAllocation ? "cudaErrorMemoryAllocation" : "cudaError";
}
EXPORT const char* simulated_cudaGetErrorString(int status) { return describe_status(status); }
RUNTIME(cudaDriverGetVersion, (int* version), *version = settings.present ? settings.driver_version : 0)
RUNTIME(cudaRuntimeGetVersion, (int* version), *version = CUDART_VERSION)
RUNTIME(cudaGetDeviceCount, (int* count), START; *count = settings.n_devices)
RUNTIME(cudaGetDevice, (int* device), START; *device = current_device)
RUNTIME(cudaSetDevice, (u32 device), {
  START;
  if (device >= settings.n_devices) return cudaErrorInvalidDevice;
  current_device = device;
})
RUNTIME(cudaGetDeviceProperties, (cudaDeviceProp* found, u32 device), {
  START;
  if (device >= settings.n_devices) return cudaErrorInvalidDevice;
  *found = properties();
})
RUNTIME(cudaDeviceGetAttribute, (int* value, int which, int), *value = attribute(which))
RUNTIME(cudaDeviceCanAccessPeer, (int* can, int, int), *can = settings.peer_access)
RUNTIME(cudaDeviceEnablePeerAccess, (int, unsigned), memory::reaches_peer[current_device] = true)
RUNTIME(cudaDeviceSynchronize, (), {
  wait_for(streams::record(stream_of(nullptr)));
  streams::wait_on_host(current_device);
  return streams::fault.status;
})

// Memory.

RUNTIME(cudaMemGetInfo, (size_t* free, size_t* total), {
  START;
  count("cudaMemGetInfo");
  *free = memory::free_bytes(current_device);
  *total = settings.capacity;
})
RUNTIME(cudaMalloc, (u64* address, size_t bytes), {
  START;
  count("cudaMalloc", bytes);
  *address = bytes ? memory::allocate(current_device, bytes) : 0;
  if (bytes && !*address) return cudaErrorMemoryAllocation;
})
RUNTIME(cudaFree, (u64 address), {
  if (!address) return OK;
  count("cudaFree");
  streams::wait_on_host(memory::device_of(address));
  memory::release(address);
})
RUNTIME(cudaHostAlloc, (void** pointer, size_t bytes, unsigned), {
  count("cudaHostAlloc", bytes);
  if (posix_memalign(pointer, memory::GRAIN, bytes)) return cudaErrorMemoryAllocation;
  memory::pin((u64)memset(*pointer, POISON, bytes), bytes);
})
RUNTIME(cudaFreeHost, (void* pointer), wait_for_all_devices(); memory::unpin((u64)pointer); free(pointer))
RUNTIME(cudaPointerGetAttributes, (cudaPointerAttributes* found, void* pointer), *found = describe_pointer(pointer))
RUNTIME(cudaMemcpy, (void* to, void* from, size_t bytes, int), return copy(to, from, bytes, nullptr, true))
RUNTIME(cudaMemcpyAsync, (void* to, void* from, size_t bytes, int, void* stream),
        return copy(to, from, bytes, stream, false))
RUNTIME(cudaMemcpyPeer, (void* to, int, void* from, int, size_t bytes), {
  wait_for_all_devices();
  const int status = copy(to, from, bytes, nullptr, true);
  wait_for_all_devices();
  return status;
})
RUNTIME(cudaMemcpyPeerAsync, (void* to, int, void* from, int, size_t bytes, void* stream),
        return copy(to, from, bytes, stream, false))
RUNTIME(cudaMemset, (void* to, int byte, size_t bytes), return fill(to, byte, bytes, nullptr))
RUNTIME(cudaMemsetAsync, (void* to, int byte, size_t bytes, void* stream), return fill(to, byte, bytes, stream))

// Streams and events.

RUNTIME(cudaStreamCreate, (Stream** stream), *stream = streams::create(current_device, true))
RUNTIME(cudaStreamCreateWithFlags, (Stream** stream, unsigned flags), *stream = streams::create(current_device, !flags))
RUNTIME(cudaStreamCreateWithPriority, (Stream** stream, unsigned flags, int),
        *stream = streams::create(current_device, !flags))
RUNTIME(cudaStreamDestroy, (Stream* stream), streams::destroy(stream))
RUNTIME(cudaStreamGetFlags, (void* stream, unsigned* flags), *flags = !stream_of(stream).blocking)
RUNTIME(cudaStreamIsCapturing, (void*, int* status), *status = cudaStreamCaptureStatusNone)
RUNTIME(cudaStreamSynchronize, (void* stream), return wait_for(streams::record(stream_of(stream))))
RUNTIME(cudaStreamQuery, (void* stream), return wait_for(streams::record(stream_of(stream))))
RUNTIME(cudaStreamWaitEvent, (void* stream, Event* event, unsigned), streams::wait_on_device(stream_of(stream), *event))
RUNTIME(cudaEventCreate, (Event** event), *event = new Event)
RUNTIME(cudaEventCreateWithFlags, (Event** event, unsigned), *event = new Event)
RUNTIME(cudaEventDestroy, (Event* event), delete event)
RUNTIME(cudaEventRecord, (Event* event, void* stream), {
  *event = streams::record(stream_of(stream));
  event->seconds = seconds_now();
})
RUNTIME(cudaEventSynchronize, (Event* event), return wait_for(*event))
RUNTIME(cudaEventQuery, (Event* event), {
  if (streams::is_pending(*event) && ++event->queries < QUERIES_UNTIL_DONE) return cudaErrorNotReady;
  streams::wait_on_host(*event);
})
RUNTIME(cudaEventElapsedTime, (float* ms, Event* start, Event* end), *ms = 1e3 * (end->seconds - start->seconds))

// What the host code of Thrust and CUB asks. It must choose the tuning of the PTX that will run, which
// the wheel has for capability 12.0 alone.

RUNTIME(cudaFuncGetAttributes, (cudaFuncAttributes* found, void*), {
  *found = {};
  found->ptxVersion = found->binaryVersion = 120;
  found->maxThreadsPerBlock = 1024;
})
RUNTIME(cudaFuncSetAttribute, (void*, int, int))
RUNTIME(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, (int* blocks, void*, int threads, size_t, unsigned),
        *blocks = std::max(1, 1024 / threads))
RUNTIME(unsupported, (), return cudaErrorNotSupported)
