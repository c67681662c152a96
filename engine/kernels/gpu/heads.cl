// Shared by the two GPU attention kernels.

#include "ops/attention.cl"

#define DEPTH_SLICES ((DEPTH + 3) / 4)
#define VALUE_SLICES ((VALUE_DEPTH + 3) / 4)
#define HEAD_PARAMETERS                                                                     \
  INPUT(query), INPUT(key), INPUT(value), INPUT(mask), INPUT(positions), INPUT(first_seen), \
      INPUT(last_seen), OUTPUT(output)

// Declares a tensor's view, and the start and row stride of one matrix in it.
#define MATRIX(name, n)             \
  PIXEL_VIEW(name, op->name, 0, 0); \
  const int name##_start = MatrixStart(op, matrix, n), name##_stride = op->row_strides[n]
#define MATRICES         \
  MATRIX(query, 0);      \
  MATRIX(key, 1);        \
  MATRIX(value, 2);      \
  MATRIX(mask, 3);       \
  MATRIX(positions, 4);  \
  MATRIX(first_seen, 5); \
  MATRIX(last_seen, 6);  \
  MATRIX(output, 7)

#define HEAD_SPOT(name, row, column) ((Spot)(name##_start + (row)*name##_stride + (column), 0))
#define HEAD_SLICE(name, row, slice, depth, type) \
  ReadFloats(name, HEAD_SPOT(name, row, (slice)*4), Room((depth) - (slice)*4), type)
#define QUERY(row, slice) HEAD_SLICE(query, row, slice, DEPTH, TYPE_0)
#define KEY(row, slice) HEAD_SLICE(key, row, slice, DEPTH, TYPE_1)
#define VALUE(row, slice) HEAD_SLICE(value, row, slice, VALUE_DEPTH, TYPE_2)
#if HAS_MASK
#define BIAS(row, column) \
  ReadFloats(mask, HEAD_SPOT(mask, row, (column)*op->mask_column_stride), 1, TYPE_3).s0
#else
#define BIAS(row, column) 0.0f
#endif
#if HIDES_KEYS
#define INTEGER_AT(name, row, column) ((global const int*)name.data)[HEAD_SPOT(name, row, column).x]
INLINE bool IsWithin(int position, int first, int last) {
  return first <= position && position <= last;
}
#define MASK(row, column)                                                  \
  (IsWithin(INTEGER_AT(positions, 0, (column)*op->position_stride),        \
            INTEGER_AT(first_seen, row, 0), INTEGER_AT(last_seen, row, 0)) \
       ? BIAS(row, column)                                                 \
       : HIDDEN_TERM(BIAS(row, column), op->fill))
#else
#define MASK BIAS
#endif
#define WRITE_RESULT(result, row, slice)                                                        \
  WriteFloats(result, output, HEAD_SPOT(output, row, (slice)*4), Room(VALUE_DEPTH - (slice)*4), \
              OUT_TYPE)
