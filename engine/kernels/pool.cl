// The largest (IS_MAX) or the mean value of each window, without the padding.

// A work-item takes some output pixels, counted through all images.
KERNEL run(INPUT(input), OUTPUT(output), int pixels, int pixels_per_work_item, int in_height, int in_width, int out_height, int out_width, int channels,
           int size_y, int size_x, int stride_y, int stride_x, int pad_top, int pad_left, float low, float high) {
  const int end = EndUnit(pixels_per_work_item, pixels);
  for (int pixel = FirstUnit(pixels_per_work_item); pixel < end; ++pixel) {
    const int top = pixel / out_width % out_height * stride_y - pad_top;
    const int left = pixel % out_width * stride_x - pad_left;
    const int rows = min(top + size_y, in_height) - max(top, 0);
    const int columns = min(left + size_x, in_width) - max(left, 0);
    const int image = pixel / out_width / out_height;
    Source corner = VIEW(input) + ((image * in_height + max(top, 0)) * in_width + max(left, 0)) * channels;
    for (int channel = 0; channel < channels; channel += LANES) {
      Vec result = IS_MAX ? -INFINITY : 0.0f;
      for (int y = 0; y < rows; ++y) {
        Source row = corner + y * in_width * channels + channel;
        // Summing row by row keeps the rounding of a large window small.
        Vec part = Load(row);
        for (int x = 1; x < columns; ++x) {
          part = IS_MAX ? Max(part, Load(row + x * channels)) : part + Load(row + x * channels);
        }
        result = IS_MAX ? Max(result, part) : result + part;
      }
      if (!IS_MAX) result /= (float)(rows * columns);
      StoreUpTo(Clamp(result, low, high), VIEW(output) + pixel * channels + channel, channels - channel);
    }
  }
}
