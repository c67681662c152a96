// Products of matrices that are not packed. A unit is ROWS rows of one product.

typedef struct {
  TensorRef a, b, output;
  Axes sizes, a_strides, b_strides;  // Locate each matrix.
  int rows, columns, depth;
} $Arguments;

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const int rows = args->rows, columns = args->columns, depth = args->depth;
  const int tiles = (rows + ROWS - 1) / ROWS;
  const View a = ViewOf(buffers, args->a), b = ViewOf(buffers, args->b),
             output = ViewOf(buffers, args->output);
  for (int unit = first_unit; unit < end_unit; ++unit) {
    const int matrix = unit / tiles, row = unit % tiles * ROWS;
    const int a_start = StridedPosition(matrix, args->sizes, args->a_strides);
    const int b_start = StridedPosition(matrix, args->sizes, args->b_strides);
    NO_UNROLL for (int column = 0; column < columns; column += LANES) {
      Vec sums[ROWS], spilled[ROWS];
      UNROLL for (int r = 0; r < ROWS; ++r) sums[r] = 0;
      NO_UNROLL for (long k = 0; k < depth; ++k) {
        const Vec right = LoadFloats(b, b_start + column + k * columns, TYPE_1);
        UNROLL for (int r = 0; r < ROWS; ++r) sums[r] +=
            LoadFloats(a, a_start + min(row + r, rows - 1) * depth + k, TYPE_0).s0 * right;
      }
      UNROLL for (int r = 0; r < ROWS; ++r) spilled[r] = sums[r];
      NO_UNROLL for (int r = 0; r < min(ROWS, rows - row); ++r) {
        StoreFloats(spilled[r], output, (matrix * rows + row + r) * columns + column,
                    columns - column, OUT_TYPE);
      }
    }
  }
}
