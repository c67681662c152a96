// The arguments of all attention kernels. A head has DEPTH elements in Q and K, and VALUE_DEPTH in
// V. `mask` needs HAS_MASK, and the next three HIDES_KEYS. Otherwise they repeat `query`.

typedef struct {
  TensorRef query, key, value, mask, positions, first_seen, last_seen, output;
  Axes sizes, strides[8];  // Locate each matrix, in the order above.
  int row_strides[8], starts[3];
  int queries, keys, mask_column_stride, position_stride;
  float scale, fill;
} $Attention;

// Where a matrix of tensor number `n` starts.
INLINE int $MatrixStart(global const $Attention* op, int matrix, const int n) {
  return StridedPosition(matrix, op->sizes, op->strides[n]) + (n < 3 ? op->starts[n] : 0);
}

// What the mask gives a hidden key, and a score with such a term, as ops/attention.h defines them.
#undef HIDDEN_TERM
#undef MASKED
#if REPLACES_SCORES
#define HIDDEN_TERM(bias, fill) ((bias) + (fill))
#define MASKED(score, term) ((term) <= -1e30f ? (term) : (score) + (term))
#else
#define HIDDEN_TERM(bias, fill) (fill)
#define MASKED(score, term) ((score) + (term))
#endif

// The maximum to subtract from scores. While all so far are masked, any finite number works.
INLINE Vec $Baseline(Vec peak) { return peak == -INFINITY ? (Vec)(0) : peak; }

// With ZEROES_NANS, zeros where the softmax is NaN.
INLINE Vec $Result(Vec sums, Vec total) {
  return ZEROES_NANS ? (total > 0 ? sums / total : (Vec)(0)) : sums / total;
}
