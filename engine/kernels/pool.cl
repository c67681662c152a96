// The largest (IS_MAX) or the mean value of each window, without the padding. With IN_INTEGERS the
// window is folded on the stored 8-bit values, and the bounds are in steps. A unit is an output
// pixel, counted through all images.

typedef struct {
  TensorRef input, output;
  Geometry geometry;
  int channels;
  float low, high;
} $Arguments;

INLINE Number $Fold(Number a, Number b) { return IS_MAX ? (b > a ? b : a) : a + b; }

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const Geometry g = args->geometry;
  const int channels = args->channels;
  const View input = ViewOf(buffers, args->input), output = ViewOf(buffers, args->output);
  for (int pixel = first_unit; pixel < end_unit; ++pixel) {
    const int top = pixel / g.out_width % g.out_height * g.stride_y - g.pad_top;
    const int left = pixel % g.out_width * g.stride_x - g.pad_left;
    const int rows = min(top + g.size_y, g.in_height) - max(top, 0);
    const int columns = min(left + g.size_x, g.in_width) - max(left, 0);
    const int image = pixel / g.out_width / g.out_height;
    const int corner = ((image * g.in_height + max(top, 0)) * g.in_width + max(left, 0)) * channels;
    const int count = IS_MAX ? 1 : rows * columns;
    for (int channel = 0; channel < channels; channel += LANES) {
      Number result;
      NO_UNROLL for (int y = 0; y < rows; ++y) {
        const int row = corner + y * g.in_width * channels + channel;
        // Summing row by row keeps the rounding of a large window small.
        Number part = LoadNumbers(input, row, TYPE_0);
        for (int x = 1; x < columns; ++x)
          part = $Fold(part, LoadNumbers(input, row + x * channels, TYPE_0));
        result = y == 0 ? part : $Fold(result, part);
      }
#if IN_INTEGERS
      if (!IS_MAX)
        result = (result + (result > 0 ? (Ints)(count / 2) : (Ints)(-count / 2))) / count;
      result = ClampSteps(result - output.zero_point, args->low, args->high, output.zero_point);
#else
      result = Clamp(IS_MAX ? result : result / (float)count, args->low, args->high);
#endif
      StoreNumbers(result, output, pixel * channels + channel, channels - channel, OUT_TYPE);
    }
  }
}
