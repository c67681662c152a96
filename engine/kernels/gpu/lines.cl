// For kernels in which TEAM neighbouring work-items share a line, and each takes every TEAM-th
// slice. A team of 16 reduces by sub-group shuffles where the driver has them, and else in local
// memory. All work-items of a work-group must take part.

#if TEAM == 1
#define TEAM_KERNEL kernel
#else
#define TEAM_KERNEL GROUP_KERNEL
#endif

#if USES_PTX
INLINE float ShuffleXor(float value, int lanes) {
  __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+f"(value) : "r"(lanes));
  return value;
}
#define SHUFFLE_XOR ShuffleXor
#elif defined(INTEL_SUB_GROUP)
#define SHUFFLE_XOR intel_sub_group_shuffle_xor
#elif TEAM > 1 && defined(__AMDGCN__)
#define SHUFFLE_XOR(value, lanes) \
  as_float(__builtin_amdgcn_ds_bpermute((get_local_id(0) ^ (lanes)) * 4, as_int(value)))
#endif

#if TEAM > 1 && !defined(SHUFFLE_XOR)
#define DECLARE_EXCHANGE local float exchange[GROUP_SIZE]
#else
#define DECLARE_EXCHANGE local float* exchange = 0
#endif

// The sum or the largest of the team's values.
INLINE float OverTeam(float value, local float* exchange, const bool is_max) {
#define COMBINED(a, b) (is_max ? fmax(a, b) : (a) + (b))
#ifdef SHUFFLE_XOR
  UNROLL for (int lanes = TEAM / 2; lanes > 0; lanes /= 2) {
    const float other = SHUFFLE_XOR(value, lanes);
    value = COMBINED(value, other);
  }
#elif TEAM > 1
  exchange[get_local_id(0)] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  local const float* team = exchange + get_local_id(0) / TEAM * TEAM;
  value = team[0];
  UNROLL for (int i = 1; i < TEAM; ++i) value = COMBINED(value, team[i]);
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  return value;
}

// These need `length`. A work-item past the last line has no slices.
#define FOR_SLICES(i) \
  UNROLL_BY(4)        \
  for (int i = UNIT % TEAM * 4, end = UNIT < end_unit ? length : 0; i < end; i += TEAM * 4)
#define LINE_SPOT(i) (Spot)(UNIT / TEAM * length + (i), 0)
#define READ_SLICE(i) ReadFloats(input, LINE_SPOT(i), Room(length - (i)), TYPE_0)
#define WRITE_SLICE(value, i) WriteFloats(value, output, LINE_SPOT(i), Room(length - (i)), OUT_TYPE)
