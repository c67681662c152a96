// Softmax, its logarithm (IS_LOG) or L2 normalisation (IS_L2) along lines. A unit is a line.

typedef struct {
  TensorRef input, output;
  int length;
  float beta, smallest_length;
} $Arguments;

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const int length = args->length;
  const float beta = args->beta;
  const View input = ViewOf(buffers, args->input), output = ViewOf(buffers, args->output);
  for (int start = first_unit * length; start < end_unit * length; start += length) {
    Vec peaks = -INFINITY;
    for (int i = 0; i < length && !IS_L2; i += LANES)
      peaks = Max(peaks, KeepLanes(LoadFloats(input, start + i, TYPE_0), length - i, -INFINITY));
    const float peak = IS_L2 ? 0 : MaxOfLanes(peaks);

    // Computing the exponentials twice is cheaper than reading back a partly stored vector.
    // Log-softmax counts the maxima's exp(0) terms separately, or they would round small terms
    // away.
    Vec sums = 0, ones = 0;
    for (int i = 0; i < length; i += LANES) {
      const Vec x = (LoadFloats(input, start + i, TYPE_0) - peak) * beta;
      const Vec one = IS_LOG ? KeepLanes(x == 0 ? (Vec)(1) : (Vec)(0), length - i, 0) : (Vec)(0);
      sums += KeepLanes(IS_L2 ? x * x : Exp(x), length - i, 0) - one;
      ones += one;
    }
    const float sum = SumOfLanes(sums);
    const float factor = IS_LOG ? log1p(sum + (SumOfLanes(ones) - 1))
                                : 1.0f / (IS_L2 ? fmax(sqrt(sum), args->smallest_length) : sum);
    for (int i = 0; i < length; i += LANES) {
      const Vec x = (LoadFloats(input, start + i, TYPE_0) - peak) * beta;
      StoreFloats(IS_LOG ? x - factor : (IS_L2 ? x : Exp(x)) * factor, output, start + i,
                  length - i, OUT_TYPE);
    }
  }
}
