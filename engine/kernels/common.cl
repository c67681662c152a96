// Shared by both backends. LANES is the number of floats in a vector: 4, 8 or 16. Integers have 64
// bits with USES_LONG, and else 32.

#define JOIN_INNER(a, b) a##b
#define JOIN(a, b) JOIN_INNER(a, b)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

// Pasted in one step, since PoCL defines the name's prefix as a macro.
#define CONVERT_NAME(type, lanes) convert_##type##lanes
#define CONVERT_TO(type, lanes) CONVERT_NAME(type, lanes)
#define CONVERT(type) CONVERT_TO(type, LANES)

// Element types. Functions take them as constant arguments, and compile to one path.
enum {
  FP32,
  FP16,
  BOOL,
  INT8,
  UINT8,
  INT16,
  UINT16,
  INT32,
  UINT32,
  INT64,
  UINT64,
  QINT8,
  QUINT8,
  QINT16,
  QUINT16
};

typedef JOIN(float, LANES) Vec;
typedef JOIN(int, LANES) Ints;

// A tensor in a table of arguments. Each backend reads `buffer` in its own way.
typedef struct {
  int buffer, offset;
  float scale;
  int zero_point;
  int pitch;
} TensorRef;

// Elements from one pixel to the next. It exceeds `channels` in a channel range of a wider tensor.
INLINE int Pitch(TensorRef ref, int channels) { return ref.pitch != 0 ? ref.pitch : channels; }

// Unlike clamp() and fmax(), these take one instruction per bound, and propagate a NaN in `value`.
INLINE Vec Max(Vec value, Vec other) { return other > value ? other : value; }
INLINE Vec Min(Vec value, Vec other) { return other < value ? other : value; }
INLINE Vec Clamp(Vec value, float low, float high) {
  return Min(Max(value, (Vec)(low)), (Vec)(high));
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

// Faster than MaxOfLanes, for values that are not NaN.
INLINE float LargestLane(Vec value) {
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
  const float4 four = FOLD_TO_FOUR(LARGER, value);
  const float2 two = LARGER(four.lo, four.hi);
  return LARGER(two.x, two.y);
}

// A window that slides over images.
typedef struct {
  int in_height, in_width, out_height, out_width;
  int size_y, size_x, stride_y, stride_x, dilation_y, dilation_x, pad_top, pad_left;
} Geometry;

// How many taps of a window that starts at `start` lie before `limit`.
INLINE int TapsBefore(int limit, int start, int size, int dilation) {
  return clamp(dilation == 1 ? limit - start : (limit - start + dilation - 1) / dilation, 0, size);
}

// The leading arguments of every kernel with weights.
typedef struct {
  TensorRef input, residual, output, weights;
  int channels, groups;
  int residual_channels;  // 0 if there is none.
  int residual_is_last;
  float low, high;  // If quantized, in levels from the output's zero point.
} Layer;

#define LAST_AXIS 7
typedef int Axes[LAST_AXIS + 1];

// The offset of row-major `position` of `sizes` under the given strides.
INLINE int StridedPosition(int position, global const int* sizes, global const int* strides) {
  int result = 0;
  int axis = LAST_AXIS;
  // The bound is for llvmpipe 22, whose unused lanes read zeros and would hit its iteration limit.
  NO_UNROLL for (; axis > 0 && position >= sizes[axis]; --axis) {
    result += position % sizes[axis] * strides[axis];
    position /= sizes[axis];
  }
  return result + position * strides[axis];
}

#if USES_LONG
#define INTEGER long
#define INTEGER_MAX LONG_MAX
#else
#define INTEGER int
#define INTEGER_MAX INT_MAX
#endif
typedef JOIN(INTEGER, LANES) Integers;

// For kernels that compute in either domain: NUMBERS is Floats or Integers.
typedef Vec Floats;
#define Number NUMBERS

// What the scalar functions' expressions use.
#define TRUTH(condition) ((condition) ? (Number)(1) : (Number)(0))
#define ROUNDS_UP(remainder, divisor) ((remainder) != 0 && ((remainder) < 0) != ((divisor) < 0))
INLINE Integers SafeDivisor(Integers b) { return b == 0 || b == -1 ? (Integers)(1) : b; }
INLINE Integers Divide(Integers a, Integers b) {
  return b == 0 ? (Integers)(0) : b == -1 ? -a : a / SafeDivisor(b);
}
INLINE Integers Remainder(Integers a, Integers b) { return a % SafeDivisor(b); }
INLINE Integers Power(Integers base, Integers exponent) {
  Integers result = exponent < 0 ? (Integers)(0) : (Integers)(1);
  for (; any(exponent > 0); exponent >>= 1, base *= base)
    result = (exponent & 1) != 0 ? result * base : result;
  return result;
}
#if USES_LONG
INLINE Integers UnsignedDivide(Integers a, Integers b) {
  const JOIN(ulong, LANES) divisor = JOIN(as_ulong, LANES)(b == 0 ? (Integers)(1) : b);
  return b == 0 ? (Integers)(0) : JOIN(as_long, LANES)(JOIN(as_ulong, LANES)(a) / divisor);
}
#endif

// The second half of applying a FixedPoint. Ties round away from zero.
INLINE Ints ShiftAndRound(Ints product, Ints shifts) {
  const Ints right = shifts & 31;
  const Ints half_step = right > 0 ? (Ints)(1) << (right - 1) : (Ints)(0);
  return (product + half_step + ((product >> 31) & (right > 0))) >> right;
}

// Clamps quantized levels, then adds the zero point.
INLINE Ints ClampLevels(Ints steps, float low, float high, int zero_point) {
  return min(max(steps, (Ints)((int)low)), (Ints)((int)high)) + zero_point;
}
