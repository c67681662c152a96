// Attention with an online softmax through local memory. A work-group takes a block of one head's
// queries, and 32 keys at a time. Eight neighbouring work-items share ROWS queries: each scores
// four of the keys, and sums every eighth slice of the values.

#include "gpu/heads.cl"

typedef Attention Arguments;

#define DOWN (GROUP_SIZE / 8)
#define BLOCK_QUERIES (DOWN * ROWS)
#define OWN_SLICES ((VALUE_SLICES + 7) / 8)
// Odd, to avoid bank conflicts.
#define PITCH (DEPTH_SLICES | 1)
#define FOR_ROWS UNROLL for (int r = 0, own = id / 8; r < ROWS; ++r, own += DOWN)

INLINE float Dot(Vec a, Vec b, float sum) {
  return a.s3 * b.s3 + (a.s2 * b.s2 + (a.s1 * b.s1 + (a.s0 * b.s0 + sum)));
}

GROUP_KERNEL void run(STEP, HEAD_PARAMETERS) {
  local Vec queries[BLOCK_QUERIES * PITCH], keys[32 * PITCH], values[32 * 8 * OWN_SLICES];
  local Vec weights[BLOCK_QUERIES * 9], shares[BLOCK_QUERIES * 2];
  global const Attention* op = ARGUMENTS;
  const int id = get_local_id(0) % GROUP_SIZE, x = id % 8, key_count = op->keys;
  const int last_query = op->queries - 1, blocks = last_query / BLOCK_QUERIES + 1;
  const int block = first_unit / GROUP_SIZE + get_group_id(0);
  const int matrix = block / blocks, first_query = block % blocks * BLOCK_QUERIES;
  MATRICES;
  for (int n = id; n < BLOCK_QUERIES * DEPTH_SLICES; n += GROUP_SIZE) {
    const int row = n / DEPTH_SLICES, slice = n % DEPTH_SLICES;
    queries[row * PITCH + slice] = QUERY(min(first_query + row, last_query), slice);
  }
  Vec sums[ROWS][OWN_SLICES];
  float peaks[ROWS], totals[ROWS];
  FOR_ROWS {
    peaks[r] = -INFINITY, totals[r] = 0;
    UNROLL for (int s = 0; s < OWN_SLICES; ++s) sums[r][s] = 0;
  }

  NO_UNROLL for (int first = 0; first < key_count; first += 32) {
    for (int n = id; n < 32 * DEPTH_SLICES; n += GROUP_SIZE) {
      const int row = n / DEPTH_SLICES, slice = n % DEPTH_SLICES;
      keys[row * PITCH + slice] = KEY(min(first + row, key_count - 1), slice);
    }
    for (int n = id; n < 32 * 8 * OWN_SLICES; n += GROUP_SIZE) {
      const int row = first + n / (8 * OWN_SLICES), slice = n % (8 * OWN_SLICES);
      values[n] = row < key_count && slice < VALUE_SLICES ? VALUE(row, slice) : (Vec)(0);
    }
    const Ints columns = first + x + 8 * LaneNumbers();
    Vec scores[ROWS], masks[ROWS];
    FOR_ROWS {
      const int row = min(first_query + own, last_query);
      float terms[4];
      UNROLL for (int j = 0; j < 4; ++j) terms[j] =
          MASK(row, min(first + x + 8 * j, key_count - 1));
      masks[r] = (Vec)(terms[0], terms[1], terms[2], terms[3]);
      scores[r] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    UNROLL_BY(2) for (int s = 0; s < DEPTH_SLICES; ++s) {
      Vec k[4];
      UNROLL for (int j = 0; j < 4; ++j) k[j] = keys[(x + 8 * j) * PITCH + s];
      FOR_ROWS {
        const Vec q = queries[own * PITCH + s];
        scores[r] = (Vec)(Dot(q, k[0], scores[r].s0), Dot(q, k[1], scores[r].s1),
                          Dot(q, k[2], scores[r].s2), Dot(q, k[3], scores[r].s3));
      }
    }
    FOR_ROWS {
      scores[r] = columns < key_count ? MASKED(scores[r] * op->scale, masks[r]) : (Vec)(-INFINITY);
      ((local float*)shares)[own * 8 + x] = MaxOfLanes(scores[r]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    FOR_ROWS {
      const float peak = fmax(peaks[r], MaxOfLanes(fmax(shares[own * 2], shares[own * 2 + 1])));
      const Vec baseline = Baseline(peak), weight = exp(scores[r] - baseline);
      const float decay = exp(peaks[r] - baseline.s0);
      weights[own * 9 + x] = weight;
      peaks[r] = peak, totals[r] = totals[r] * decay + SumOfLanes(weight);
      UNROLL for (int s = 0; s < OWN_SLICES; ++s) sums[r][s] *= decay;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    UNROLL_BY(2) for (int i = 0; i < 8; ++i) {
      UNROLL for (int s = 0; s < OWN_SLICES; ++s) {
        Vec v[4];
        UNROLL for (int j = 0; j < 4; ++j) v[j] = values[((i + 8 * j) * OWN_SLICES + s) * 8 + x];
        FOR_ROWS {
          const Vec w = weights[own * 9 + i];
          sums[r][s] = sums[r][s] + w.s0 * v[0] + w.s1 * v[1] + w.s2 * v[2] + w.s3 * v[3];
        }
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  FOR_ROWS((local float*)shares)[own * 8 + x] = totals[r];
  barrier(CLK_LOCAL_MEM_FENCE);
  FOR_ROWS {
    const float total = SumOfLanes(shares[own * 2] + shares[own * 2 + 1]);
    UNROLL for (int s = 0; s < OWN_SLICES; ++s) {
      if (first_query + own <= last_query && s * 8 + x < VALUE_SLICES)
        WRITE_RESULT(Result(sums[r][s], total), first_query + own, s * 8 + x);
    }
  }
}
