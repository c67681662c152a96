// Softmax along rows. A unit is a row.

typedef struct {
  TensorRef input, output;
  int length;
  float beta;
} $Arguments;

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const int length = args->length;
  const float beta = args->beta;
  for (int row = first_unit; row < end_unit; ++row) {
    Source input = Input(buffers, args->input) + row * length;
    Sink output = Output(buffers, args->output) + row * length;
    Vec peaks = -INFINITY;
    for (int i = 0; i < length; i += LANES)
      peaks = Max(peaks, KeepLanes(Load(input + i), length - i, -INFINITY));
    const float peak = MaxOfLanes(peaks);

    // Computing the powers twice is cheaper than reading back a partly stored vector.
    Vec sums = 0;
    for (int i = 0; i < length; i += LANES)
      sums += KeepLanes(Exp((Load(input + i) - peak) * beta), length - i, 0);
    const float scale = 1.0f / SumOfLanes(sums);
    for (int i = 0; i < length; i += LANES)
      StoreUpTo(Exp((Load(input + i) - peak) * beta) * scale, output + i, length - i);
  }
}
