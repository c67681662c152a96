// Copies runs of bytes between two strided layouts. A unit is a piece of a run, of up to four
// words.

typedef struct {
  TensorRef input, output;
  Axes sizes, in_strides, out_strides;  // Locate each run, in bytes.
  int in_start, out_start, run_bytes, piece_bytes;
} Arguments;

kernel void run(STEP, INPUT(input), OUTPUT(output)) {
  if (UNIT >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const int pieces = (args->run_bytes - 1) / args->piece_bytes + 1;
  const int number = UNIT / pieces, skipped = UNIT % pieces * args->piece_bytes;
  const int from = args->in_start + StridedPosition(number, args->sizes, args->in_strides);
  const int to = args->out_start + StridedPosition(number, args->sizes, args->out_strides);
  const int room = (args->run_bytes - skipped) / (int)sizeof(WORD);
  VIEW(input);
  VIEW(output);
  JOIN(Store_, WORD)
  (JOIN(Load_, WORD)(input.data + from + skipped, 0, room), output.data + to + skipped, 0, room);
}
