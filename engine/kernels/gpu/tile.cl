// The product of two tiles in local memory: BLOCK_PIXELS rows of inputs, then BLOCK_CHANNELS rows
// of weights. A row has CHUNKS chunks of four words, and a chunk PER_CHUNK elements: floats or
// ints, FP16, or signed bytes.
//
// A work-item has ROWS by COLUMNS sums, as vectors. They come in LAYERS, each of which covers the
// next LAYER_PIXELS pixels of the block.

#include "gpu/ptx.cl"

#define CHUNKS 4
#define LAYERS (ROWS / 4)
#define LAYER_PIXELS (GROUP_SIZE / 2)
#define BLOCK_PIXELS (LAYERS * LAYER_PIXELS)
#define BLOCK_CHANNELS (8 * COLUMNS)
// The row pitch of a layer's sums in local memory. The padding avoids bank conflicts.
#define SUMS_PITCH (BLOCK_CHANNELS + 8)

#if QUANTIZED
typedef int Scalar;
#define AsNumber as_int4
#else
typedef float Scalar;
#define AsNumber as_float4
#endif

// Swizzled, so that one chunk of eight neighbouring rows lies in all banks. Rows that are a
// multiple of eight apart have the same order.
INLINE int Slot(int row, int chunk) { return row * CHUNKS + (chunk ^ (row >> 1 & 3)); }
// In the order of global memory, since an asynchronous copy that scatters is slower.
INLINE int WeightSlot(int channel, int chunk) {
  return BLOCK_PIXELS * CHUNKS + chunk * BLOCK_CHANNELS + channel;
}

#if ON_TENSOR_CORES
// A warp takes 16 pixels of each layer, and a vector of sums is its share of 8 channels.
INLINE void MultiplyTiles(local const uint4* tile, int id, Number sums[LAYERS][COLUMNS]) {
  uint4 pixels[LAYERS][2];
  UNROLL for (int l = 0; l < LAYERS; ++l) {
    UNROLL for (int k = 0; k < 2; ++k) pixels[l][k] = LoadMatrices(
        tile + Slot(id / 32 * 16 + id % 16, 2 * k + id / 16 % 2) + l * LAYER_PIXELS * CHUNKS);
  }
  UNROLL for (int c = 0; c < COLUMNS; ++c) {
    const uint4 weights = LoadMatrices(tile + WeightSlot(id % 8, id / 8 % 4) + 8 * c);
    UNROLL for (int l = 0; l < LAYERS; ++l) {
#if PER_CHUNK == 4
      // Three products keep FP32's accuracy. Tensor cores round their sums towards zero, so the
      // long sum is accumulated outside them.
      const Tf32Pair a = SplitTf32(pixels[l][0], false), b = SplitTf32(pixels[l][1], false);
      const Tf32Pair w = SplitTf32(weights, true);
      Vec part = MultiplyTf32(a.low, w.high.lo, MultiplyTf32(b.low, w.high.hi, (Vec)(0)));
      if (TYPE_1 == FP32)
        part = MultiplyTf32(a.high, w.low.lo, MultiplyTf32(b.high, w.low.hi, part));
      sums[l][c] += MultiplyTf32(a.high, w.high.lo, MultiplyTf32(b.high, w.high.hi, part));
#else
#define MULTIPLY JOIN(Multiply, WORDS)
#if QUANTIZED
#define WORDS Bytes
#else
#define WORDS Fp16
#endif
      sums[l][c] =
          MULTIPLY(pixels[l][1], weights.hi, MULTIPLY(pixels[l][0], weights.lo, sums[l][c]));
#endif
    }
  }
}

INLINE void StoreLayer(const Number sums[COLUMNS], int id, local Scalar* layer) {
  local Scalar* first = layer + (id / 32 * 16 + id / 4 % 8) * SUMS_PITCH + id % 4 * 2;
  UNROLL for (int c = 0; c < COLUMNS; ++c) {
    *(local uint2*)(first + 8 * c) = as_uint2(sums[c].lo);
    *(local uint2*)(first + 8 * c + 8 * SUMS_PITCH) = as_uint2(sums[c].hi);
  }
}
#else
#if defined(__AMDGCN__) && defined(__has_builtin)
#if __has_builtin(__builtin_amdgcn_sdot4)
#define AMD_DOT(a, b, sum) __builtin_amdgcn_sdot4(a, b, sum, false)
#elif __has_builtin(__builtin_amdgcn_sudot4)
#define AMD_DOT(a, b, sum) __builtin_amdgcn_sudot4(true, a, true, b, sum, false)
#endif
#endif

INLINE Scalar MultiplyAdd(Scalar a, Scalar b, Scalar sum) {
#if PER_CHUNK == 4
  return a * b + sum;
#elif USES_PTX
  __asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
#elif defined(AMD_DOT)
  return AMD_DOT(a, b, sum);
#elif defined(__opencl_c_integer_dot_product_input_4x8bit)
  return dot(as_char4(a), as_char4(b)) + sum;
#else
  const int4 x = convert_int4(as_char4(a)), y = convert_int4(as_char4(b));
  return x.s3 * y.s3 + (x.s2 * y.s2 + (x.s1 * y.s1 + (x.s0 * y.s0 + sum)));
#endif
}

INLINE Scalar Dot(Number a, Number b, Scalar sum) {
  sum = MultiplyAdd(a.s1, b.s1, MultiplyAdd(a.s0, b.s0, sum));
  return MultiplyAdd(a.s3, b.s3, MultiplyAdd(a.s2, b.s2, sum));
}

// A vector of sums is four pixels of one channel. Neighbouring work-items take neighbouring rows.
INLINE void MultiplyTiles(local const uint4* tile, int id, Number sums[LAYERS][COLUMNS]) {
  NO_UNROLL for (int k = 0; k < CHUNKS; ++k) {
    Number pixels[ROWS];
    UNROLL for (int r = 0; r < ROWS; ++r) pixels[r] =
        AsNumber((tile + Slot(id / 8, k))[r * (GROUP_SIZE / 8) * CHUNKS]);
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
      const Number weights = AsNumber((tile + WeightSlot(id % 8, k))[8 * c]);
      UNROLL for (int l = 0; l < LAYERS; ++l) {
#define DOT(r) Dot(pixels[4 * l + r], weights, sums[l][c].s##r)
        sums[l][c] = (Number)(DOT(0), DOT(1), DOT(2), DOT(3));
      }
    }
  }
}

INLINE void StoreLayer(const Number sums[COLUMNS], int id, local Scalar* layer) {
  const int down = GROUP_SIZE / 8 * SUMS_PITCH;
  UNROLL for (int c = 0; c < COLUMNS; ++c) {
    local Scalar* first = layer + id / 8 * SUMS_PITCH + id % 8 + 8 * c;
    first[0] = sums[c].s0, first[down] = sums[c].s1;
    first[2 * down] = sums[c].s2, first[3 * down] = sums[c].s3;
  }
}
#endif
