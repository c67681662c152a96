// Shared by all CPU kernels.
//
// A model's program holds one copy of a kernel's file for each set of macros that it is used with.
// A name that starts with a dollar sign belongs to that copy. Each file defines Arguments, in the
// order in which its C++ side lists them, and Run, which computes a range of units.

// Out of line, so that each is compiled once and allocates registers on its own.
#define STEP static __attribute__((noinline)) void

// Whether a vector is one register of AVX2 or AVX-512, so that assembly can name it.
#if ON_HOST_CPU && (LANES == 16 ? defined(__AVX512F__) : LANES == 8 && defined(__AVX2__))
#define IN_AVX 1
#else
#define IN_AVX 0
#endif

// HIDE is an optimization barrier: LLVM forgets where a value came from. It emits no code.
#if ON_HOST_CPU
#define HIDE(integer) __asm__ volatile("" : "+r"(integer))
#define PREFETCH(address) __builtin_prefetch((const void*)(size_t)(address), 0, 2)
#else
#define HIDE(integer)
#define PREFETCH(address)
#endif
#if FOR_NEON && defined(__aarch64__)
#define HIDE_VECTOR(vector) __asm__("" : "+w"(vector))
#else
#define HIDE_VECTOR(vector)
#endif

// Also keeps LLVM from moving the vector's computation past the next KEEP_ORDER.
#if IN_AVX
#define KEEP_ORDER(vector) __asm__ volatile("" : "+v"(vector))
#elif FOR_NEON && defined(__aarch64__)
#define KEEP_ORDER(vector) __asm__ volatile("" : "+w"(vector))
#else
#define KEEP_ORDER(vector)
#endif

// FP32 tensors. Kernels reach tensors only through these and views.cl.
typedef global const float* Source;
typedef global float* Sink;
typedef global const Vec* Weights;
typedef global char* const* Buffers;

// Per-core scratch memory, on the host's CPU. The label is -1 as a step starts. A kernel uses it to
// record what the memory holds from one range of units to the next.
#define SCRATCH_SLOT 18
#define FIRST_ROW_TILE_SLOT 19
INLINE global int* ScratchLabel(Buffers buffers) { return (global int*)buffers[SCRATCH_SLOT]; }
INLINE global char* Scratch(Buffers buffers) { return buffers[SCRATCH_SLOT] + 128; }

INLINE Sink Output(Buffers buffers, TensorRef ref) {
  return (Sink)(buffers[ref.buffer] + ref.offset);
}
INLINE Source Input(Buffers buffers, TensorRef ref) { return Output(buffers, ref); }
INLINE Weights Packed(Buffers buffers, TensorRef ref) { return (Weights)Output(buffers, ref); }

INLINE float LoadOne(Source source) { return *source; }

// May read past a tensor's end, into the slack that every buffer has.
INLINE Vec Load(Source source) { return JOIN(vload, LANES)(0, source); }
INLINE void Store(Vec value, Sink sink) { JOIN(vstore, LANES)(value, 0, sink); }

// Stores the first `count` lanes, where 0 <= count < LANES.
INLINE void StorePart(Vec value, Sink sink, int count) {
#if LANES == 16
  float8 eight = value.lo;
  if (count & 8) {
    vstore8(eight, 0, sink);
    eight = value.hi;
    sink += 8;
  }
#elif LANES == 8
  const float8 eight = value;
#endif
#if LANES >= 8
  float4 four = eight.lo;
  if (count & 4) {
    vstore4(four, 0, sink);
    four = eight.hi;
    sink += 4;
  }
#else
  const float4 four = value;
#endif
  float2 two = four.lo;
  if (count & 2) {
    vstore2(two, 0, sink);
    two = four.hi;
    sink += 2;
  }
  if (count & 1) *sink = two.lo;
}

// Stores no more than `room` lanes.
INLINE void StoreUpTo(Vec value, Sink sink, int room) {
  if (room >= LANES) {
    Store(value, sink);
  } else {
    StorePart(value, sink, room);
  }
}

INLINE Vec Quotient(Vec a, Vec b) { return a / b; }

// Inlined, unlike the driver's. Results below 2^-126 become 0 and those above 2^127 infinite.
INLINE Vec Exp(Vec x) {
  const Vec bounded = Clamp(x, -87.3f, 88.3f);
  // Adding 1.5 * 2^23 rounds to an integer n, and leaves n + 127 in the low bits.
  const float shift = 0x1.8000fep23f;
  const Vec shifted = bounded * M_LOG2E_F + shift;
  const Vec n = shifted - shift;
  const Vec r = (bounded - n * 0x1.62e4p-1f) - n * 0x1.7f7d1cp-20f;
  Vec series = r * (1.0f / 5040) + 1.0f / 720;
  series = series * r + 1.0f / 120;
  series = series * r + 1.0f / 24;
  series = series * r + 1.0f / 6;
  series = series * r + 0.5f;
  series = (series * r + 1.0f) * r + 1.0f;
  const Vec result = series * JOIN(as_float, LANES)(JOIN(as_uint, LANES)(shifted) << 23);
  return x < bounded ? (Vec)(0) : x > bounded ? (Vec)(INFINITY) : result;
}

// 1 + e^-x for up to four vectors, in fewer operations than Exp. It is infinite from x = -88.4
// down. Each operation depends on the one before, so the vectors are interleaved.
INLINE void OnePlusExpsOfMinus(const Vec* x, Vec* results, const int count) {
#define STEP_ALL(array, expression)      \
  UNROLL for (int i = 0; i < 4; ++i) {   \
    if (i >= count) continue;            \
    array[i] = expression;               \
    if (count > 1) KEEP_ORDER(array[i]); \
  }
  const float shift = 0x1.8000fep23f;
  Vec r[4], shifted[4], series[4];
  STEP_ALL(r, Clamp(x[i], -88.7f, 40))
  STEP_ALL(shifted, shift - r[i] * M_LOG2E_F)
  STEP_ALL(r, (shift - shifted[i]) - r[i] * M_LOG2E_F)
  // 2^r to 1e-7, for r from -1/2 to 1/2.
  STEP_ALL(series, r[i] * 0.0013264727f + 0.009671513f)
  STEP_ALL(series, series[i] * r[i] + 0.055507336f)
  STEP_ALL(series, series[i] * r[i] + 0.24022242f)
  STEP_ALL(series, series[i] * r[i] + 0.693147f)
  STEP_ALL(series, series[i] * r[i] + 1.0f)
  STEP_ALL(results,
           series[i] * JOIN(as_float, LANES)(JOIN(as_uint, LANES)(shifted[i]) << 23) + 1.0f)
#undef STEP_ALL
}

INLINE Vec OnePlusExpOfMinus(Vec x) {
  Vec result;
  OnePlusExpsOfMinus(&x, &result, 1);
  return result;
}
