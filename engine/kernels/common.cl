// Shared by all kernels. LANES is the number of floats in the device's vectors: 4, 8 or 16.
//
// A model's program holds one copy of a kernel's file for each set of macros that it is used with.
// A name that starts with a dollar sign belongs to that copy. Each file defines Arguments, in the
// order in which its C++ side lists them, and Run, which computes a range of units.

#define JOIN_INNER(a, b) a##b
#define JOIN(a, b) JOIN_INNER(a, b)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
// Out of line, so that each is compiled once and allocates registers on its own.
#define STEP static __attribute__((noinline)) void

// These make LLVM forget where a value came from, and compile to nothing.
#if FOR_NEON && defined(__aarch64__)
#define HIDE(integer) __asm__ volatile("" : "+r"(integer))
#define HIDE_VECTOR(vector) __asm__("" : "+w"(vector))
#else
#define HIDE(integer)
#define HIDE_VECTOR(vector)
#endif

typedef JOIN(float, LANES) Vec;
typedef JOIN(int, LANES) Ints;

// FP32 tensors. Kernels reach tensors only through these and views.cl.
typedef global const float* Source;
typedef global float* Sink;
typedef global const Vec* Weights;
typedef global char* const* Buffers;
typedef struct {
  int buffer, offset;
  float scale;
  int zero_point;
} TensorRef;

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

// Unlike clamp() and fmax(), these are one instruction a bound, and pass on a NaN in `value`.
INLINE Vec Max(Vec value, Vec other) { return other > value ? other : value; }
INLINE Vec Min(Vec value, Vec other) { return other < value ? other : value; }
INLINE Vec Clamp(Vec value, float low, float high) {
  return Min(Max(value, (Vec)(low)), (Vec)(high));
}

// In line, unlike the driver's. Results below 2^-126 become 0 and those above 2^127 infinite.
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

INLINE Ints LaneNumbers(void) {
#if LANES == 16
  return (Ints)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
#elif LANES == 8
  return (Ints)(0, 1, 2, 3, 4, 5, 6, 7);
#else
  return (Ints)(0, 1, 2, 3);
#endif
}

// `value` in the first `count` lanes and `filler` in the rest.
INLINE Vec KeepLanes(Vec value, int count, float filler) {
  return LaneNumbers() < count ? value : (Vec)(filler);
}

#if LANES == 16
#define FOLD_TO_FOUR(f, v) f(f((v).lo.lo, (v).lo.hi), f((v).hi.lo, (v).hi.hi))
#elif LANES == 8
#define FOLD_TO_FOUR(f, v) f((v).lo, (v).hi)
#else
#define FOLD_TO_FOUR(f, v) (v)
#endif
#define PLUS(a, b) ((a) + (b))

INLINE float SumOfLanes(Vec value) {
  const float4 four = FOLD_TO_FOUR(PLUS, value);
  return (four.x + four.y) + (four.z + four.w);
}

INLINE float MaxOfLanes(Vec value) {
  const float4 four = FOLD_TO_FOUR(fmax, value);
  return fmax(fmax(four.x, four.y), fmax(four.z, four.w));
}

// A window that slides over images.
typedef struct {
  int in_height, in_width, out_height, out_width;
  int size_y, size_x, stride_y, stride_x, dilation_y, dilation_x, pad_top, pad_left;
} Geometry;

#define LAST_AXIS 7
typedef int Axes[LAST_AXIS + 1];

// Where a row-major position among `sizes` lands in a tensor with the given strides.
INLINE int StridedPosition(int position, global const int* sizes, global const int* strides) {
  int result = 0;
  int axis = LAST_AXIS;
  NO_UNROLL for (; position >= sizes[axis]; --axis) {
    result += position % sizes[axis] * strides[axis];
    position /= sizes[axis];
  }
  return result + position * strides[axis];
}
