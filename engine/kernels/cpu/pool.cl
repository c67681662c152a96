// The maximum (IS_MAX), its position (IS_POSITION) or the mean of each window. With IN_INTEGERS it
// pools the stored 8-bit values, and the bounds are quantized levels. A unit is an output pixel,
// counted across all images. WHOLE_WINDOWS is for FP32 and a small window of SIZE_Y by SIZE_X.

typedef struct {
  TensorRef input, output;
  Geometry geometry;
  int pad_bottom, pad_right, channels;
  float low, high;
} $Arguments;

INLINE Number $Fold(Number a, Number b) { return IS_MAX ? (b > a ? b : a) : a + b; }

#if WHOLE_WINDOWS

// Unrolled, for pixels whose windows lie inside the image.
INLINE void $FoldWindows(global const $Arguments* args, View input, View output, long corner,
                         long pixel, int count) {
  const int channels = args->channels, last = max(channels - LANES, 0);
  const long pitch = Pitch(args->input, channels), out_pitch = Pitch(args->output, channels);
  const long across = args->geometry.dilation_x * pitch, step = args->geometry.stride_x * pitch;
  const long down = args->geometry.dilation_y * pitch * args->geometry.in_width;
  const float low = args->low, high = args->high;
  corner *= pitch, pixel *= out_pitch;
  NO_UNROLL for (int i = 0; i < count; ++i, corner += step, pixel += out_pitch) {
    NO_UNROLL for (int next = 0; next < channels; next += LANES) {
      const int channel = min(next, last);
      Vec result;
      UNROLL for (int y = 0; y < SIZE_Y; ++y) {
        long at = corner + channel + y * down;
        Vec part = LoadFloats(input, at, FP32);
        UNROLL for (int x = 1; x < SIZE_X; ++x) part =
            $Fold(part, LoadFloats(input, at += across, FP32));
        result = y == 0 ? part : $Fold(result, part);
      }
      result = Clamp(IS_MAX ? result : result / (float)(SIZE_Y * SIZE_X), low, high);
      StoreFloats(result, output, pixel + channel, channels, FP32);
    }
  }
}

#endif

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const Geometry g = args->geometry;
  const int channels = args->channels;
  const long in_pitch = Pitch(args->input, channels), out_pitch = Pitch(args->output, channels);
  const View input = ViewOf(buffers, args->input), output = ViewOf(buffers, args->output);
  for (int pixel = first_unit; pixel < end_unit; ++pixel) {
    const int top = pixel / g.out_width % g.out_height * g.stride_y - g.pad_top;
    const int left = pixel % g.out_width * g.stride_x - g.pad_left;
    const int above = TapsBefore(0, top, g.size_y, g.dilation_y);
    const int beside = TapsBefore(0, left, g.size_x, g.dilation_x);
    const int columns = TapsBefore(g.in_width, left, g.size_x, g.dilation_x) - beside;
    const int rows = columns > 0 ? TapsBefore(g.in_height, top, g.size_y, g.dilation_y) - above : 0;
    const long image = pixel / g.out_width / g.out_height * g.in_height * g.in_width;
    const long corner =
        (long)(top + above * g.dilation_y) * g.in_width + left + beside * g.dilation_x;
#if WHOLE_WINDOWS
    if (rows == SIZE_Y && columns == SIZE_X) {
      const int inside = (g.in_width - 1 - left - (SIZE_X - 1) * g.dilation_x) / g.stride_x + 1;
      const int run = min(min(inside, g.out_width - pixel % g.out_width), end_unit - pixel);
      $FoldWindows(args, input, output, image + corner, pixel, run);
      pixel += run - 1;
      continue;
    }
#endif
    const long row_step = (long)g.dilation_y * g.in_width;
    const int count =
        COUNTS_MARGINS ? TapsBefore(g.in_height + args->pad_bottom, top, g.size_y, g.dilation_y) *
                             TapsBefore(g.in_width + args->pad_right, left, g.size_x, g.dilation_x)
                       : rows * columns;
    for (int channel = 0; channel < channels; channel += LANES) {
#define AT(position) LoadNumbers(input, (image + (position)) * in_pitch + channel, TYPE_0)
      Number result = IN_INTEGERS && IS_MAX ? input.zero_point : 0;
#if IS_POSITION
      Ints best = 0;
      NO_UNROLL for (int tap = 0; tap < rows * columns; ++tap) {
        const int position = corner + tap / columns * row_step + tap % columns * g.dilation_x;
        const Ints wins = tap == 0 ? (Ints)(-1) : AT(position) > result;
        result = wins ? AT(position) : result;
        best = wins ? (Ints)(position) : best;
      }
      StoreIntegers(CONVERT(long)(best), output, pixel * out_pitch + channel, channels - channel,
                    INT64);
#else
      NO_UNROLL for (int y = 0; y < rows; ++y) {
        // Summing row by row limits the rounding error of a large window.
        Number part = AT(corner + y * row_step);
        NO_UNROLL for (int x = 1; x < columns; ++x) part =
            $Fold(part, AT(corner + y * row_step + x * g.dilation_x));
        result = y == 0 ? part : $Fold(result, part);
      }
      const int divisor = max(count, 1);
#if IN_INTEGERS
      if (!IS_MAX) {
        result += (divisor - rows * columns) * input.zero_point;
        result = (result + (result > 0 ? (Ints)(divisor / 2) : (Ints)(-divisor / 2))) / divisor;
      }
      result = ClampLevels(result - output.zero_point, args->low, args->high, output.zero_point);
#else
      result = Clamp(IS_MAX ? result : result / (float)divisor, args->low, args->high);
#endif
      StoreNumbers(result, output, pixel * out_pitch + channel, channels - channel, OUT_TYPE);
#endif
#undef AT
    }
  }
}
