// The largest (IS_MAX) or the mean value of each window, without the padding. A unit is an output
// pixel, counted through all images.

typedef struct {
  TensorRef input, output;
  Geometry geometry;
  int channels;
  float low, high;
} $Arguments;

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const Geometry g = args->geometry;
  const int channels = args->channels;
  for (int pixel = first_unit; pixel < end_unit; ++pixel) {
    const int top = pixel / g.out_width % g.out_height * g.stride_y - g.pad_top;
    const int left = pixel % g.out_width * g.stride_x - g.pad_left;
    const int rows = min(top + g.size_y, g.in_height) - max(top, 0);
    const int columns = min(left + g.size_x, g.in_width) - max(left, 0);
    const int image = pixel / g.out_width / g.out_height;
    Source corner = Input(buffers, args->input) +
                    ((image * g.in_height + max(top, 0)) * g.in_width + max(left, 0)) * channels;
    Sink output = Output(buffers, args->output) + pixel * channels;
    for (int channel = 0; channel < channels; channel += LANES) {
      Vec result = IS_MAX ? -INFINITY : 0.0f;
      for (int y = 0; y < rows; ++y) {
        Source row = corner + y * g.in_width * channels + channel;
        // Summing row by row keeps the rounding of a large window small.
        Vec part = Load(row);
        for (int x = 1; x < columns; ++x) {
          part = IS_MAX ? Max(part, Load(row + x * channels)) : part + Load(row + x * channels);
        }
        result = IS_MAX ? Max(result, part) : result + part;
      }
      if (!IS_MAX) result /= (float)(rows * columns);
      StoreUpTo(Clamp(result, args->low, args->high), output + channel, channels - channel);
    }
  }
}
