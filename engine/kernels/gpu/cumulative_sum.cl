// Sums positions `first` to `end` of [outer, length, inner]. A unit is a vector of the last axis.

typedef struct {
  TensorRef input, output;
  int length, inner, first, end;
} Arguments;

kernel void run(STEP, INPUT(input), OUTPUT(output)) {
  if (UNIT >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const Cell cell = CellOf(UNIT, 1, args->inner);
  VIEW(input);
  VIEW(output);
  int at = (cell.row * args->length + args->first) * args->inner + cell.channel;
  Number total = 0;
  if (args->first > 0)
    total = ReadNumbers(PASS(output), SpotAt(output, at - args->inner), cell.room, OUT_TYPE);
  NO_UNROLL for (int i = args->first; i < args->end; ++i, at += args->inner) {
    total += ReadNumbers(PASS(input), SpotAt(input, at), cell.room, TYPE_0);
    WriteNumbers(total, PASS(output), SpotAt(output, at), cell.room, OUT_TYPE);
  }
}
