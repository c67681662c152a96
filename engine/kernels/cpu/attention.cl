// Attention with an online softmax. A unit is LANES queries of one head, one per lane. Keys are
// processed eight at a time.

#include "ops/attention.cl"

typedef $Attention $Arguments;

// Lane n is the element at n * stride. Lanes past `rows` repeat the last.
INLINE Vec $Column(Source first, int stride, int rows) {
  if (stride == 0) return *first;
  float lanes[LANES];
  UNROLL for (int n = 0; n < LANES; ++n) lanes[n] = first[min(n, rows - 1) * stride];
  return VLOAD(0, lanes);
}

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const int blocks = (args->queries + LANES - 1) / LANES, keys = args->keys;
  for (int unit = first_unit; unit < end_unit; ++unit) {
    const int matrix = unit / blocks, row = unit % blocks * LANES;
    const int rows = min(LANES, args->queries - row);
#define ROW(ref, n, index) \
  (Output(buffers, args->ref) + $MatrixStart(args, matrix, n) + (index)*args->row_strides[n])
    Source query = ROW(query, 0, row), key = ROW(key, 1, 0), value = ROW(value, 2, 0);
    Source mask = ROW(mask, 3, row);
    Sink output = ROW(output, 4, row);
#undef ROW
    Vec q[DEPTH], sums[VALUE_DEPTH], peak = -INFINITY, total = 0;
    NO_UNROLL for (int d = 0; d < DEPTH; ++d) q[d] = $Column(query + d, args->row_strides[0], rows);
    NO_UNROLL for (int d = 0; d < VALUE_DEPTH; ++d) sums[d] = 0;
    NO_UNROLL for (int first = 0; first < keys; first += 8) {
      Vec scores[8], next_peak = peak;
      Source lines[8];
      UNROLL for (int j = 0; j < 8; ++j) {
        scores[j] = 0;
        lines[j] = key + min(first + j, keys - 1) * args->row_strides[1];
      }
      NO_UNROLL for (long d = 0; d < DEPTH; ++d) {
        UNROLL for (int j = 0; j < 8; ++j) scores[j] += q[d] * lines[j][d];
      }
      UNROLL for (int j = 0; j < 8; ++j) {
        const int own = min(first + j, keys - 1);
        scores[j] *= args->scale;
        if (HAS_MASK)
          scores[j] += $Column(mask + own * args->mask_column_stride, args->row_strides[3], rows);
        if (first + j >= keys) scores[j] = -INFINITY;
        next_peak = Max(next_peak, scores[j]);
        lines[j] = value + own * args->row_strides[2];
      }
      const Vec baseline = $Baseline(next_peak), decay = Exp(peak - baseline);
      peak = next_peak;
      UNROLL for (int j = 0; j < 8; ++j) scores[j] = Exp(scores[j] - baseline);
      total = total * decay + (((scores[0] + scores[1]) + (scores[2] + scores[3])) +
                               ((scores[4] + scores[5]) + (scores[6] + scores[7])));
      NO_UNROLL for (long d = 0; d < VALUE_DEPTH; ++d) {
        Vec sum = scores[0] * lines[0][d];
        UNROLL for (int j = 1; j < 8; ++j) sum += scores[j] * lines[j][d];
        sums[d] = sums[d] * decay + sum;
      }
    }
    NO_UNROLL for (int d = 0; d < VALUE_DEPTH; ++d) {
      float lanes[LANES];
      JOIN(vstore, LANES)($Result(sums[d], total), 0, lanes);
      for (int n = 0; n < rows; ++n) output[n * args->row_strides[4] + d] = lanes[n];
    }
  }
}
