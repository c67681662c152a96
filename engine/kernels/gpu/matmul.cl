// Products of matrices that are not packed. A result is ROWS rows by four columns, and a member is
// four steps of its sum.

#include "gpu/fold.cl"

typedef struct {
  Fold fold;
  TensorRef a, b, output;
  Axes sizes, a_strides, b_strides;  // Locate each matrix.
  int rows, columns, depth;
} Arguments;

kernel void run(STEP, BUFFER(scratch), INPUT(a), INPUT(b), OUTPUT(output)) {
  const int unit = UNIT;
  if (unit >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const int rows = args->rows, columns = args->columns, depth = args->depth;
  const Cell cell = CellOf(ResultOf(&args->fold, unit), (rows + ROWS - 1) / ROWS, columns);
  const int matrix = cell.row, row = cell.column * ROWS;
  const int a_start = StridedPosition(matrix, args->sizes, args->a_strides);
  const int b_start = StridedPosition(matrix, args->sizes, args->b_strides) + cell.channel;
  VIEW(a);
  VIEW(b);
  Vec sums[ROWS];
  UNROLL for (int r = 0; r < ROWS; ++r) sums[r] = 0;
  FOR_MEMBERS(i) {
    const int k = i * 4;
    Vec right[4];
    UNROLL for (int j = 0; j < 4; ++j) {
      right[j] = k + j < depth ? ReadFloats(PASS(b), SpotAt(b, b_start + (k + j) * columns),
                                            cell.room, TYPE_1)
                               : (Vec)(0);
    }
    UNROLL for (int r = 0; r < ROWS; ++r) {
      const Spot spot = SpotAt(a, a_start + min(row + r, rows - 1) * depth + k);
      const Vec left = ReadFloats(PASS(a), spot, Room(depth - k), TYPE_0);
      sums[r] = sums[r] + left.s0 * right[0] + left.s1 * right[1] + left.s2 * right[2] +
                left.s3 * right[3];
    }
  }
  FINISH_SUMS(Vec, sums, ROWS)
  VIEW(output);
  UNROLL for (int r = 0; r < ROWS; ++r) {
    const Spot spot = SpotAt(output, (matrix * rows + row + r) * columns + cell.channel);
    if (row + r < rows) WriteFloats(sums[r], PASS(output), spot, cell.room, OUT_TYPE);
  }
}
