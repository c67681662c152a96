// The arguments of all attention kernels. A head has DEPTH elements in Q and K, and VALUE_DEPTH in
// V. Without HAS_MASK, `mask` is a placeholder that repeats `query`.

typedef struct {
  TensorRef query, key, value, mask, output;
  Axes sizes, strides[5];  // Locate each matrix, in the order above.
  int row_strides[5], starts[3];
  int queries, keys, mask_column_stride;
  float scale;
} $Attention;

// Where a matrix of tensor number `n` starts.
INLINE int $MatrixStart(global const $Attention* op, int matrix, const int n) {
  return StridedPosition(matrix, op->sizes, op->strides[n]) + (n < 3 ? op->starts[n] : 0);
}

// The maximum to subtract from scores. While all so far are masked, any finite number works.
INLINE Vec $Baseline(Vec peak) { return peak == -INFINITY ? (Vec)(0) : peak; }

// With ZEROES_NANS, zeros where the softmax is NaN.
INLINE Vec $Result(Vec sums, Vec total) {
  return ZEROES_NANS ? (total > 0 ? sums / total : (Vec)(0)) : sums / total;
}
