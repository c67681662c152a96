// Reduces some axes with FUNCTION, whose identity is NEUTRAL. The input's axes come in two lists,
// kept and reduced, each with the input's strides. A result is a slice of a line of `width`
// outputs.

#include "gpu/fold.cl"

typedef struct {
  Fold fold;
  TensorRef input, output;
  Axes kept_sizes, kept_strides, reduced_sizes, reduced_strides;
  int count, divisor, width;
} Arguments;

INLINE Number Merged(Number a, Number b) { return FUNCTION; }

kernel void run(STEP, BUFFER(scratch), INPUT(input), OUTPUT(output)) {
  const int unit = UNIT;
  if (unit >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const Cell cell = CellOf(ResultOf(&args->fold, unit), 1, args->width);
  const int position = cell.row * args->width + cell.channel;
  const int first = StridedPosition(position, args->kept_sizes, args->kept_strides);
  VIEW(input);
  Number total = NEUTRAL;
#define MERGE(at) \
  total = Merged(total, ReadNumbers(PASS(input), SpotAt(input, first + (at)), cell.room, TYPE_0))
  // Along a single axis, unrolling overlaps the loads' latency.
  const bool is_line = args->reduced_sizes[LAST_AXIS] == args->count;
  UNROLL_BY(8)
  FOR_SHARE(i, args->fold.is_first && is_line) MERGE(i * args->reduced_strides[LAST_AXIS]);
  NO_UNROLL FOR_SHARE(i, args->fold.is_first && !is_line)
      MERGE(StridedPosition(i, args->reduced_sizes, args->reduced_strides));
  UNROLL_BY(8) FOR_SHARE(i, !args->fold.is_first) total = Merged(total, *EARLIER(Number, i, 1));
  if (args->fold.parts > 1) {
    *LATER(Number, 1) = total;
    return;
  }
  VIEW(output);
  WriteNumbers(total / (SCALAR)args->divisor, PASS(output), SpotAt(output, position), cell.room,
               OUT_TYPE);
}
