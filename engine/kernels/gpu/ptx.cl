// NVIDIA's instructions that OpenCL C has no name for. Only its own driver gets these, and only on
// a chip that has them.

#if USES_PTX
INLINE uint SharedAddress(local const uint4* pointer) { return (uint)(size_t)pointer; }

// Starts to copy 16 bytes. Without `is_there` it writes zeros, and `from` may be any address. The
// copy goes through L1, which takes 10 to 20% off ResNet-50's time.
INLINE void CopyAsync(local uint4* to, global const char* from, bool is_there) {
  __asm__ volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;"
                   :
                   : "r"(SharedAddress(to)), "l"(from), "r"(is_there ? 16 : 0)
                   : "memory");
}

// The copies since the last call become a group.
INLINE void CommitCopies(void) { __asm__ volatile("cp.async.commit_group;" : : : "memory"); }
INLINE void AwaitAllButLastGroup(void) {
  __asm__ volatile("cp.async.wait_group 1;" : : : "memory");
}

// A warp loads four matrices of 8 rows by 4 words. Work-item n gives the address of row n % 8 of
// matrix n / 8, and gets word n % 4 of row n / 4 of each.
INLINE uint4 LoadMatrices(local const uint4* row) {
  uint a, b, c, d;
  __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                   : "r"(SharedAddress(row))
                   : "memory");
  return (uint4)(a, b, c, d);
}

// A warp multiplies 16 rows by 8 columns over 8 words. Work-item n has the sums of columns
// n % 4 * 2 and the next, in the rows n / 4 and 8 further.
#define DEFINE_MMA(name, Type, kind, instruction)                                \
  INLINE Type##4 name(uint4 a, uint2 b, Type##4 sums) {                          \
    Type s0 = sums.s0, s1 = sums.s1, s2 = sums.s2, s3 = sums.s3;                 \
    __asm__("mma.sync.aligned." instruction                                      \
            " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"   \
            : kind(s0), kind(s1), kind(s2), kind(s3)                             \
            : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"(b.s0), "r"(b.s1)); \
    return (Type##4)(s0, s1, s2, s3);                                            \
  }
DEFINE_MMA(MultiplyTf32, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
DEFINE_MMA(MultiplyFp16, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
DEFINE_MMA(MultiplyBytes, int, "+r", "m16n8k32.row.col.s32.s8.s8.s32")

// A float as the sum of two TF32 numbers, which have 22 bits between them.
typedef struct {
  uint4 high, low;
} Tf32Pair;

// An infinity goes to the low part alone. It then multiplies only the other factor's high part,
// with the same result as in FP32. That factor must be `is_bounded`: at most 1,024 in magnitude.
INLINE Tf32Pair SplitTf32(uint4 bits, const bool is_bounded) {
  const Vec value = as_float4(bits), largest = 0x1.ffcp127f;
  Tf32Pair pair;
  pair.high =
      (as_uint4(is_bounded ? value : fmin(fmax(value, -largest), largest)) + 0x1000) & 0xffffe000;
  pair.low = as_uint4(value - as_float4(pair.high));
  return pair;
}
#endif
