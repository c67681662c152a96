// Sums positions `first` to `end` of [outer, length, inner]. A unit is a vector of the last axis.

typedef struct {
  TensorRef input, output;
  int length, inner, first, end;
} $Arguments;

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const View input = ViewOf(buffers, args->input), output = ViewOf(buffers, args->output);
  const int inner = args->inner, vectors = (inner + LANES - 1) / LANES;
  for (int unit = first_unit; unit < end_unit; ++unit) {
    const int column = unit % vectors * LANES;
    long at = ((long)(unit / vectors) * args->length + args->first) * inner + column;
    Number total = 0;
    if (args->first > 0) total = LoadNumbers(output, at - inner, OUT_TYPE);
    NO_UNROLL for (int i = args->first; i < args->end; ++i, at += inner) {
      total += LoadNumbers(input, at, TYPE_0);
      StoreNumbers(total, output, at, inner - column, OUT_TYPE);
    }
  }
}
