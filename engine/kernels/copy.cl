// Copies between two strided layouts whose last axis is contiguous. A unit is LANES elements.

typedef struct {
  TensorRef input, output;
  Axes sizes, in_strides, out_strides;
  int out_start, elements;
} $Arguments;

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const int end = min(end_unit * LANES, args->elements);
  const int width = args->sizes[LAST_AXIS];
  for (int position = first_unit * LANES; position < end;) {
    Source input =
        Input(buffers, args->input) + StridedPosition(position, args->sizes, args->in_strides);
    Sink output = Output(buffers, args->output) + args->out_start +
                  StridedPosition(position, args->sizes, args->out_strides);
    const int length = min(width - position % width, end - position);
    for (int i = 0; i < length; i += LANES) StoreUpTo(Load(input + i), output + i, length - i);
    position += length;
  }
}
