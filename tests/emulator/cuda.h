// The part of CUDA C++ that the kernels may use, for g++.
//
// Every function has CUDA's own overloads and no others, so a call converts its arguments as it
// does on a GPU. Like NVRTC, this offers no standard header, which also keeps compiling quick.
#pragma once
#include "scheduler.h"

#define __global__ __attribute__((used))
#define __device__
#define __host__
#define __shared__ static
#define __restrict__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __CUDA_ARCH__ 750

#define INTRINSIC static inline __attribute__((always_inline))
#define CALL_SITE int site = __builtin_LINE()

typedef unsigned long size_t;
extern const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

#define PAIR(name, T) \
  struct alignas(2 * sizeof(T)) name { T x, y; }; \
  INTRINSIC name make_##name(T x, T y) { return {x, y}; }
#define QUAD(name, T) \
  struct alignas(4 * sizeof(T)) name { T x, y, z, w; }; \
  INTRINSIC name make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }
PAIR(int2, int) PAIR(uint2, unsigned) PAIR(float2, float) PAIR(double2, double)
PAIR(longlong2, long long) PAIR(ulonglong2, unsigned long long)
QUAD(int4, int) QUAD(uint4, unsigned) QUAD(float4, float) QUAD(uchar4, unsigned char)

namespace emulator {

template <class T> INTRINSIC Word word_of(T value) {
  if constexpr (sizeof(T) == 8) return __builtin_bit_cast(Word, value);
  else return __builtin_bit_cast(unsigned, value);
}

template <class T> INTRINSIC T from_word(Word word) {
  if constexpr (sizeof(T) == 8) return __builtin_bit_cast(T, word);
  else return __builtin_bit_cast(T, (unsigned)word);
}

INTRINSIC int lane() { return (int)(threadIdx.x % 32); }
INTRINSIC int group_start(int width) { return lane() & -width; }

// A source outside the lane's group of `width` gives the lane its own value.
template <class T> INTRINSIC T shuffle(int site, unsigned mask, T value, int source, int width) {
  if (source < group_start(width) || source >= group_start(width) + width) source = lane();
  return from_word<T>(meet_warp(SHUFFLE, site, mask, word_of(value), source));
}

// The fast intrinsics are not correctly rounded, so here they are off by one in the last place.
INTRINSIC float roughly(float x) {
  if (!__builtin_isnormal(x)) return x;
  return __builtin_nextafterf(x, word_of(x) & 2 ? 0.0f : 2 * x);
}

template <class T> INTRINSIC T saturated(double x, T least, T most) {
  return x != x || x <= (double)least ? least : x >= (double)most ? most : (T)x;
}

}  // namespace emulator

// Barriers and votes

INTRINSIC void __syncthreads(CALL_SITE) { emulator::meet_block(site, false); }
INTRINSIC int __syncthreads_count(int flag, CALL_SITE) { return emulator::meet_block(site, flag); }
INTRINSIC int __syncthreads_or(int flag, CALL_SITE) { return emulator::meet_block(site, flag) != 0; }
INTRINSIC int __syncthreads_and(int flag, CALL_SITE) { return emulator::meet_block(site, !flag) == 0; }
INTRINSIC void __syncwarp(unsigned mask = ~0u) { emulator::meet_warp(emulator::BALLOT, 0, mask, 0, 0); }
INTRINSIC void __threadfence() { asm volatile("" ::: "memory"); }
INTRINSIC void __threadfence_block() { __threadfence(); }
INTRINSIC void __nanosleep(unsigned) { __threadfence(); }

INTRINSIC unsigned __ballot_sync(unsigned mask, int flag, CALL_SITE) {
  return (unsigned)emulator::meet_warp(emulator::BALLOT, site, mask, flag != 0, 0);
}
INTRINSIC int __any_sync(unsigned mask, int flag, CALL_SITE) { return __ballot_sync(mask, flag, site) != 0; }
INTRINSIC int __all_sync(unsigned mask, int flag, CALL_SITE) { return __ballot_sync(mask, !flag, site) == 0; }

#define SHUFFLES(T) \
  INTRINSIC T __shfl_sync(unsigned mask, T value, int source, int width = 32, CALL_SITE) { \
    return emulator::shuffle(site, mask, value, emulator::group_start(width) + (source & (width - 1)), width); \
  } \
  INTRINSIC T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32, CALL_SITE) { \
    return emulator::shuffle(site, mask, value, emulator::lane() - (int)(delta % 32), width); \
  } \
  INTRINSIC T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32, CALL_SITE) { \
    return emulator::shuffle(site, mask, value, emulator::lane() + (int)(delta % 32), width); \
  } \
  INTRINSIC T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32, CALL_SITE) { \
    const int source = emulator::lane() ^ (bits & 31); /* may lie in an earlier group */ \
    return emulator::shuffle(site, mask, value, source, source < emulator::lane() ? 32 : width); \
  } \
  INTRINSIC unsigned __match_any_sync(unsigned mask, T value, CALL_SITE) { \
    return (unsigned)emulator::meet_warp(emulator::MATCH, site, mask, emulator::word_of(value), 0); \
  }
SHUFFLES(int) SHUFFLES(unsigned) SHUFFLES(long) SHUFFLES(unsigned long)
SHUFFLES(long long) SHUFFLES(unsigned long long) SHUFFLES(float) SHUFFLES(double)

// Memory

// A checked access may give way to another warp, so an atomic checks first and then acts unchecked.
#define UNCHECKED static __attribute__((noinline, unused, no_sanitize("kernel-address")))
#define ATOMIC(name, T, update) \
  UNCHECKED T unchecked_##name(T* address, T value) { const T old = *address; *address = update; return old; } \
  INTRINSIC T name(T* address, T value) { return (void)+*(volatile T*)address, unchecked_##name(address, value); }
#define INTEGER_ATOMICS(T) \
  ATOMIC(atomicAdd, T, old + value) ATOMIC(atomicAnd, T, old & value) \
  ATOMIC(atomicOr, T, old | value) ATOMIC(atomicXor, T, old ^ value)
#define ORDER_ATOMICS(T) ATOMIC(atomicMax, T, old < value ? value : old) ATOMIC(atomicMin, T, value < old ? value : old)
INTEGER_ATOMICS(int) INTEGER_ATOMICS(unsigned) INTEGER_ATOMICS(unsigned long long)
ORDER_ATOMICS(int) ORDER_ATOMICS(unsigned) ORDER_ATOMICS(long long) ORDER_ATOMICS(unsigned long long)
ATOMIC(atomicAdd, float, old + value) ATOMIC(atomicAdd, double, old + value)
ATOMIC(atomicSub, int, old - value) ATOMIC(atomicSub, unsigned, old - value)
ATOMIC(atomicExch, int, value) ATOMIC(atomicExch, unsigned, value) ATOMIC(atomicExch, float, value)
ATOMIC(atomicExch, unsigned long long, old && emulator::withhold_prefixes ? old : value)

#define HINTED(T) \
  INTRINSIC T __ldg(const T* address) { return *address; } \
  INTRINSIC T __ldcs(const T* address) { return *address; } \
  INTRINSIC T __ldcg(const T* address) { return *address; } \
  INTRINSIC void __stcs(T* address, T value) { *address = value; } \
  INTRINSIC void __stcg(T* address, T value) { *address = value; }
HINTED(char) HINTED(signed char) HINTED(unsigned char) HINTED(short) HINTED(unsigned short) HINTED(int)
HINTED(unsigned) HINTED(long) HINTED(unsigned long) HINTED(long long) HINTED(unsigned long long) HINTED(float)
HINTED(double) HINTED(int2) HINTED(uint2) HINTED(float2) HINTED(double2) HINTED(longlong2) HINTED(ulonglong2)
HINTED(int4) HINTED(uint4) HINTED(float4) HINTED(uchar4)

// Bits

INTRINSIC int __popc(unsigned x) { return __builtin_popcount(x); }
INTRINSIC int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
INTRINSIC int __ffs(int x) { return __builtin_ffs(x); }
INTRINSIC int __ffsll(long long x) { return __builtin_ffsll(x); }
INTRINSIC int __clz(int x) { return x ? __builtin_clz(x) : 32; }
INTRINSIC int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
INTRINSIC unsigned __umulhi(unsigned a, unsigned b) { return (unsigned)((emulator::Word)a * b >> 32); }
INTRINSIC unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (emulator::Word)((unsigned __int128)a * b >> 64);
}
INTRINSIC unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}

#define BIT_CAST(name, From, To) INTRINSIC To name(From x) { return __builtin_bit_cast(To, x); }
BIT_CAST(__float_as_int, float, int) BIT_CAST(__int_as_float, int, float)
BIT_CAST(__float_as_uint, float, unsigned) BIT_CAST(__uint_as_float, unsigned, float)
BIT_CAST(__double_as_longlong, double, long long) BIT_CAST(__longlong_as_double, long long, double)
INTRINSIC int __double2hiint(double x) { return (int)(__double_as_longlong(x) >> 32); }
INTRINSIC int __double2loint(double x) { return (int)__double_as_longlong(x); }
INTRINSIC double __hiloint2double(int high, int low) { return __longlong_as_double((long long)high << 32 | (unsigned)low); }

// Arithmetic

#define MIN_MAX(Result, A, B) \
  INTRINSIC Result min(A a, B b) { return (Result)a < (Result)b ? (Result)a : (Result)b; } \
  INTRINSIC Result max(A a, B b) { return (Result)a < (Result)b ? (Result)b : (Result)a; }
#define INTEGER_MATH(T) \
  MIN_MAX(T, T, T) MIN_MAX(unsigned T, unsigned T, unsigned T) \
  MIN_MAX(unsigned T, T, unsigned T) MIN_MAX(unsigned T, unsigned T, T) \
  INTRINSIC T abs(T x) { return x < 0 ? -x : x; }
INTEGER_MATH(int) INTEGER_MATH(long) INTEGER_MATH(long long)
INTRINSIC long long llabs(long long x) { return abs(x); }

#define UNARY(name) \
  INTRINSIC double name(double x) { return __builtin_##name(x); } \
  INTRINSIC float name(float x) { return __builtin_##name##f(x); } \
  INTRINSIC float name##f(float x) { return __builtin_##name##f(x); }
#define BINARY(name, Second, FloatSecond) \
  INTRINSIC double name(double x, Second y) { return __builtin_##name(x, y); } \
  INTRINSIC float name(float x, FloatSecond y) { return __builtin_##name##f(x, y); } \
  INTRINSIC float name##f(float x, FloatSecond y) { return __builtin_##name##f(x, y); }
UNARY(fabs) UNARY(sqrt) UNARY(rint) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(log) UNARY(log2) UNARY(exp)
BINARY(fmin, double, float) BINARY(fmax, double, float) BINARY(copysign, double, float)
BINARY(nextafter, double, float) BINARY(ldexp, int, int) BINARY(scalbn, int, int)

#define FLOAT_MIN_MAX(Result, A, B) \
  INTRINSIC Result min(A a, B b) { return fmin((Result)a, (Result)b); } \
  INTRINSIC Result max(A a, B b) { return fmax((Result)a, (Result)b); }
FLOAT_MIN_MAX(float, float, float) FLOAT_MIN_MAX(double, double, double)
FLOAT_MIN_MAX(double, float, double) FLOAT_MIN_MAX(double, double, float)

#define FLOAT_MATH(T) \
  INTRINSIC T abs(T x) { return fabs(x); } \
  INTRINSIC bool isnan(T x) { return __builtin_isnan(x); } \
  INTRINSIC bool isinf(T x) { return __builtin_isinf(x); } \
  INTRINSIC bool isfinite(T x) { return __builtin_isfinite(x); } \
  INTRINSIC bool signbit(T x) { return __builtin_signbit(x); } \
  INTRINSIC T frexp(T x, int* exponent) { return (T)__builtin_frexp(x, exponent); }
FLOAT_MATH(float) FLOAT_MATH(double)

INTRINSIC double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
INTRINSIC float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
INTRINSIC float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
INTRINSIC float __frcp_rn(float x) { return 1.0f / x; }
INTRINSIC float __logf(float x) { return emulator::roughly(logf(x)); }
INTRINSIC float __log2f(float x) { return emulator::roughly(log2f(x)); }
INTRINSIC float __fdividef(float a, float b) { return fabsf(b) > 0x1p126f ? a * 0.0f : emulator::roughly(a / b); }

INTRINSIC long long __double2ll_rn(double x) { return emulator::saturated(rint(x), ~__LONG_LONG_MAX__, __LONG_LONG_MAX__); }
INTRINSIC long long llrint(double x) { return __double2ll_rn(x); }
INTRINSIC double __ll2double_rn(long long x) { return (double)x; }
INTRINSIC float __ll2float_rn(long long x) { return (float)x; }
INTRINSIC float __double2float_rn(double x) { return (float)x; }
INTRINSIC float __double2float_rd(double x) { return (float)x > x ? nextafterf((float)x, -__builtin_inff()) : (float)x; }
INTRINSIC float __double2float_ru(double x) { return -__double2float_rd(-x); }

// Entry points. build.py appends an EXPORT_KERNEL for each kernel.

extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], __bss_start[], _end[];

namespace emulator {

template <int...> struct Indices {};

template <class... Parameters, int... I>
__attribute__((no_sanitize_address)) void call(void (*kernel)(Parameters...), void** arguments, Indices<I...>) {
  kernel(*(Parameters*)arguments[I]...);
}

template <auto kernel, class... Parameters> constexpr Kernel describe(void (*)(Parameters...)) {
  constexpr int count = sizeof...(Parameters);
  const auto run = [](void** arguments) { call(kernel, arguments, Indices<__integer_pack(count)...>{}); };
  return {run, __ehdr_start, __bss_start, _end, count, {sizeof(Parameters)...}};
}

}  // namespace emulator

#define EXPORT_KERNEL(name) \
  extern "C" __attribute__((visibility("default"))) constexpr emulator::Kernel kernel_##name = emulator::describe<name>(name);

#undef PAIR
#undef QUAD
#undef SHUFFLES
#undef ATOMIC
#undef INTEGER_ATOMICS
#undef ORDER_ATOMICS
#undef HINTED
#undef BIT_CAST
#undef MIN_MAX
#undef INTEGER_MATH
#undef UNARY
#undef BINARY
#undef FLOAT_MIN_MAX
#undef FLOAT_MATH
#undef CALL_SITE
#undef INTRINSIC
