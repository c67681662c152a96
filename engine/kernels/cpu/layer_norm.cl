// Layer norm, or with IS_RMS root-mean-square norm. A unit is a line.

typedef struct {
  TensorRef input, scale, bias, output;
  int length;
  float epsilon;
} $Arguments;

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const int length = args->length;
  Source scale = Input(buffers, args->scale), bias = Input(buffers, args->bias);
  for (int start = first_unit * length; start < end_unit * length; start += length) {
    Source line = Input(buffers, args->input) + start;
    Sink output = Output(buffers, args->output) + start;
    Vec sums = 0, squares = 0;
    for (int i = 0; i < length && !IS_RMS; i += LANES)
      sums += KeepLanes(Load(line + i), length - i, 0);
    const float mean = SumOfLanes(sums) / length;
    for (int i = 0; i < length; i += LANES) {
      const Vec centred = KeepLanes(Load(line + i) - mean, length - i, 0);
      squares += centred * centred;
    }
    const float factor = 1.0f / sqrt(SumOfLanes(squares) / length + args->epsilon);
    for (int i = 0; i < length; i += LANES)
      StoreUpTo((Load(line + i) - mean) * factor * Load(scale + i) + Load(bias + i), output + i,
                length - i);
  }
}
