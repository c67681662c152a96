// Copies runs of bytes between two strided layouts. A unit is a run, or a piece of a long one.

typedef struct {
  TensorRef input, output;
  Axes sizes, in_strides, out_strides;  // Locate each run, in bytes.
  int in_start, out_start, run_bytes, piece_bytes;
} $Arguments;

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const int run_bytes = args->run_bytes, piece_bytes = args->piece_bytes;
  const int pieces = (run_bytes - 1) / piece_bytes + 1;
  const int width = args->sizes[LAST_AXIS];
  const int in_step = args->in_strides[LAST_AXIS], out_step = args->out_strides[LAST_AXIS];
  for (int unit = first_unit; unit < end_unit;) {
    const int run = unit / pieces;
    const int skipped = unit % pieces * piece_bytes;
    global const char* from = ViewOf(buffers, args->input).data + args->in_start + skipped +
                              StridedPosition(run, args->sizes, args->in_strides);
    global char* to = ViewOf(buffers, args->output).data + args->out_start + skipped +
                      StridedPosition(run, args->sizes, args->out_strides);
    const int count = pieces > 1 ? 1 : min(width - run % width, end_unit - unit);
    if (run_bytes == 4) {
      NO_UNROLL for (int i = 0; i < count; ++i) CopyBytes(from + i * in_step, to + i * out_step, 4);
    } else {
      NO_UNROLL for (int i = 0; i < count; ++i)
          CopyBytes(from + i * in_step, to + i * out_step, min(piece_bytes, run_bytes - skipped));
    }
    unit += count;
  }
}
