// Shared by all GPU kernels. Each variant is a program of its own with one kernel, `run`, and a
// work-item computes one unit. A kernel takes STEP, then a parameter for each tensor in its
// Arguments, in their order.
//
// A vector, or slice, is four neighbouring elements, of which `room` exist. The others are read as
// zeros, and no memory outside a tensor is touched. With IS_ALIGNED, vectors are whole and start at
// multiples of four. With HAS_IMAGES, each of the graph's tensors may be an image, not a buffer.

#define STEP                                                                                       \
  global const int *restrict table, int arguments, int first_unit, int end_unit, int round_number, \
      int inputs_start, int outputs_start
#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(count) PRAGMA(unroll count)
#define UNIT (first_unit + (int)get_global_id(0))
#define ARGUMENTS ((global const Arguments*)(table + arguments))
// Tensors may share a buffer, but no launch writes bytes that it also accesses through an alias.
#define BUFFER(name) global char* restrict name##_data

// Starts a kernel whose work-groups have GROUP_SIZE work-items. Left to itself, Intel's compiler
// runs up to 32 of them in one thread's registers, and spills.
#define FIXED_GROUPS __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#ifdef INTEL_SUB_GROUP
#define GROUP_KERNEL FIXED_GROUPS __attribute__((intel_reqd_sub_group_size(INTEL_SUB_GROUP))) kernel
#else
#define GROUP_KERNEL FIXED_GROUPS kernel
#endif

// Images cannot be struct members, so they are passed beside their views.
#if HAS_IMAGES
#define INPUT(name) BUFFER(name), read_only image2d_t name##_image
#define OUTPUT(name) BUFFER(name), write_only image2d_t name##_image
#define SOURCE(name) View name, read_only image2d_t name##_image
#define SINK(name) View name, write_only image2d_t name##_image
#define PASS(name) name, name##_image
constant sampler_t kExactly = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
#else
#define INPUT BUFFER
#define OUTPUT BUFFER
#define SOURCE(name) View name
#define SINK(name) View name
#define PASS(name) name
#endif

// A TensorRef's `buffer`. For an image, its `offset` is the tensor's width and its `pitch` the
// channels.
enum { kAtOffset, kAmongInputs, kAmongOutputs, kInImage };

typedef struct {
  global char* data;
  float scale;
  int zero_point, is_image, width, pitch;
} View;

INLINE View ViewOf(global char* data, global const TensorRef* ref, int width, int channels,
                   int inputs_start, int outputs_start) {
  const int where = ref->buffer;
  View view;
  view.is_image = HAS_IMAGES && where == kInImage;
  view.data = data + (where == kInImage ? 0 : ref->offset) +
              (where == kAmongInputs    ? inputs_start
               : where == kAmongOutputs ? outputs_start
                                        : 0);
  view.scale = ref->scale;
  view.zero_point = ref->zero_point;
  view.width = view.is_image ? ref->offset : width;
  view.pitch = ref->pitch != 0 ? ref->pitch : channels;
  return view;
}

// Declare the view of a parameter. The first is for SpotOf, and the second for SpotAt alone.
#define PIXEL_VIEW(name, ref, width, channels) \
  const View name = ViewOf(name##_data, &(ref), width, channels, inputs_start, outputs_start)
#define VIEW(name) PIXEL_VIEW(name, args->name, 0, 0)

INLINE int Slices(int channels) { return (channels + 3) / 4; }
INLINE int Room(int left) { return IS_ALIGNED ? 4 : left; }

// An image's column and row, or a position in a buffer. Rows are counted across all items.
typedef int2 Spot;

INLINE Spot SpotOf(View view, int row, int column, int channel) {
  return view.is_image ? (Spot)(column * Slices(view.pitch) + channel / 4, row)
                       : (Spot)((row * view.width + column) * view.pitch + channel, 0);
}

INLINE Spot SpotAt(View view, int position) {
  if (!view.is_image) return (Spot)(position, 0);
  const int pixel = position / view.pitch;
  return SpotOf(view, pixel / view.width, pixel % view.width, position % view.pitch);
}

// The position of a unit that is four channels of a pixel.
typedef struct {
  int row, column, channel, room;
} Cell;

INLINE Cell CellOf(int unit, int width, int channels) {
  const int pixel = unit / Slices(channels);
  Cell cell;
  cell.row = pixel / width, cell.column = pixel % width;
  cell.channel = unit % Slices(channels) * 4;
  cell.room = Room(channels - cell.channel);
  return cell;
}

#define DEFINE_ACCESS(type)                                                                   \
  INLINE type##4 Load_##type(global const char* data, int at, int room) {                     \
    global const type* from = (global const type*)data + at;                                  \
    if (room >= 4) return IS_ALIGNED ? *(global const type##4 *)from : vload4(0, from);       \
    return (type##4)(from[0], (type)(room > 1 ? from[1] : 0), (type)(room > 2 ? from[2] : 0), \
                     (type)0);                                                                \
  }                                                                                           \
  INLINE void Store_##type(type##4 value, global char* data, int at, int room) {              \
    global type* to = (global type*)data + at;                                                \
    if (room >= 4 && IS_ALIGNED) {                                                            \
      *(global type##4 *)to = value;                                                          \
    } else if (room >= 4) {                                                                   \
      vstore4(value, 0, to);                                                                  \
    } else {                                                                                  \
      to[0] = value.s0;                                                                       \
      if (room > 1) to[1] = value.s1;                                                         \
      if (room > 2) to[2] = value.s2;                                                         \
    }                                                                                         \
  }
DEFINE_ACCESS(uchar)
DEFINE_ACCESS(ushort)
DEFINE_ACCESS(int)
DEFINE_ACCESS(float)
#if USES_LONG
DEFINE_ACCESS(long)
#endif

// The stored integers of a type of up to 32 bits.
INLINE Ints ReadInts(SOURCE(view), Spot spot, int room, const int type) {
  if (type == INT32 || type == UINT32) return Load_int(view.data, spot.x, room);
  if (type == INT16 || type == QINT16)
    return convert_int4(as_short4(Load_ushort(view.data, spot.x, room)));
  if (type == UINT16 || type == QUINT16) return convert_int4(Load_ushort(view.data, spot.x, room));
  Ints bytes;
#if HAS_IMAGES
  if (view.is_image)
    bytes = as_int4(read_imageui(view_image, kExactly, spot));
  else
#endif
    bytes = convert_int4(Load_uchar(view.data, spot.x, room));
  return type == INT8 || type == QINT8 ? (bytes ^ 0x80) - 0x80 : bytes;
}

// Keeps the low bits.
INLINE void WriteInts(Ints value, SINK(view), Spot spot, int room, const int type) {
  if (type == INT32 || type == UINT32) {
    Store_int(value, view.data, spot.x, room);
  } else if (type == INT16 || type == UINT16 || type == QINT16 || type == QUINT16) {
    Store_ushort(convert_ushort4(value), view.data, spot.x, room);
#if HAS_IMAGES
  } else if (view.is_image) {
    write_imageui(view_image, spot, as_uint4(LaneNumbers() < room ? value & 0xff : (Ints)(0)));
#endif
  } else {
    Store_uchar(convert_uchar4(value), view.data, spot.x, room);
  }
}

// Without USES_LONG, a type wider than int is read only as an index: one number, which saturates.
INLINE Integers ReadIntegers(SOURCE(view), Spot spot, int room, const int type) {
#if USES_LONG
  if (type == INT64 || type == UINT64) return Load_long(view.data, spot.x, room);
  return convert_long4(ReadInts(PASS(view), spot, room, type)) &
         (type == UINT32 ? 0xffffffffL : -1L);
#else
  if (type == INT64 || type == UINT64) {
    const Ints halves = Load_int(view.data, 2 * spot.x, 2);
    return halves.s1 == halves.s0 >> 31 ? halves.s0 : halves.s1 < 0 ? INT_MIN : INT_MAX;
  }
  const Ints value = ReadInts(PASS(view), spot, room, type);
  return type == UINT32 && value.s0 < 0 ? (Ints)(INT_MAX) : value;
#endif
}

INLINE void WriteFp32OrFp16(Vec value, SINK(view), Spot spot, int room, const int type) {
  global half* halves = (global half*)view.data;
#if HAS_IMAGES
  if (view.is_image) {
    write_imagef(view_image, spot, KeepLanes(value, room, 0));
    return;
  }
#endif
  if (type == FP32) {
    Store_float(value, view.data, spot.x, room);
  } else if (room >= 4) {
    vstore_half4_rte(value, 0, halves + spot.x);
  } else {
    vstore_half_rte(value.s0, spot.x, halves);
    if (room > 1) vstore_half_rte(value.s1, spot.x + 1, halves);
    if (room > 2) vstore_half_rte(value.s2, spot.x + 2, halves);
  }
}

INLINE void WriteIntegers(Integers value, SINK(view), Spot spot, int room, const int type) {
  if (type == FP32 || type == FP16) {
    WriteFp32OrFp16(convert_float4(value), PASS(view), spot, room, type);
  } else if (type == INT64 || type == UINT64) {
#if USES_LONG
    Store_long(value, view.data, spot.x, room);
#else
    const int a = value.s0, b = value.s1, c = value.s2, d = value.s3;
    Store_int((Ints)(a, a >> 31, b, b >> 31), view.data, 2 * spot.x, 2 * room);
    if (room > 2)
      Store_int((Ints)(c, c >> 31, d, d >> 31), view.data, 2 * spot.x + 4, 2 * room - 4);
#endif
  } else {
    WriteInts(convert_int4(type == BOOL ? -(value != 0) : value), PASS(view), spot, room, type);
  }
}

INLINE Vec ReadFloats(SOURCE(view), Spot spot, int room, const int type) {
  if (type >= QINT8)
    return convert_float4(ReadInts(PASS(view), spot, room, type) - view.zero_point) * view.scale;
#if USES_LONG
  if (type == UINT64) return convert_float4(as_ulong4(Load_long(view.data, spot.x, room)));
#endif
  if (type != FP32 && type != FP16)
    return convert_float4(ReadIntegers(PASS(view), spot, room, type));
#if HAS_IMAGES
  if (view.is_image) return read_imagef(view_image, kExactly, spot);
#endif
  if (type == FP32) return Load_float(view.data, spot.x, room);
  global const half* from = (global const half*)view.data + spot.x;
  if (room >= 4) return IS_ALIGNED ? vloada_half4(0, from) : vload_half4(0, from);
  return (Vec)(vload_half(0, from), room > 1 ? vload_half(1, from) : 0,
               room > 2 ? vload_half(2, from) : 0, 0.0f);
}

#define SATURATED JOIN(CONVERT(INTEGER), _sat)

INLINE void WriteFloats(Vec value, SINK(view), Spot spot, int room, const int type) {
  if (type == FP32 || type == FP16) {
    WriteFp32OrFp16(value, PASS(view), spot, room, type);
#if USES_LONG
  } else if (type == UINT64) {
    Store_long(as_long4(convert_ulong4_sat(value)), view.data, spot.x, room);
#endif
  } else if (type >= QINT8) {
    const int least = (type == QINT8 ? -128 : type == QINT16 ? -32768 : 0) - view.zero_point;
    const Vec steps = Clamp(value / view.scale, least, least + (type >= QINT16 ? 65535 : 255));
    WriteInts(convert_int4(rint(steps)) + view.zero_point, PASS(view), spot, room, type);
  } else if (type == BOOL) {
    WriteInts(-(value != 0), PASS(view), spot, room, type);
  } else {
    WriteIntegers(SATURATED(isnan(value) ? (Vec)(0) : value), PASS(view), spot, room, type);
  }
}

#define ReadNumbers JOIN(Read, NUMBERS)
#define WriteNumbers JOIN(Write, NUMBERS)

// A GPU's division may be 2.5 ULP off, which would make floor(6 / 3) be 1.
INLINE Vec Quotient(Vec a, Vec b) {
  const Vec rough = a / b, remainder = fma(-rough, b, a), refined = rough + remainder / b;
  return remainder != 0 && isfinite(refined) ? refined : rough;
}

// The driver's exp: a GPU has instructions for it, and its compiler may undo rounding tricks.
INLINE Vec Exp(Vec x) { return exp(x); }
INLINE Vec OnePlusExpOfMinus(Vec x) { return 1.0f + exp(-x); }
#define WideExp exp
#define Erf erf
#define Gelu(x) (0.5f * (x) * (1.0f + erf((x)*M_SQRT1_2_F)))

// `value` times a FixedPoint, with TFLite's two roundings.
INLINE Ints Rescale(Ints value, Ints multiplier, Ints shifts) {
  value <<= shifts >> 8;
  const uint4 low = as_uint4(value) * as_uint4(multiplier);
  return ShiftAndRound((mul_hi(value, multiplier) << 1) + as_int4(((low >> 30) + 1) >> 1), shifts);
}
