// Adds up, for each output pixel, the patches that cover it. The geometry is that of the
// convolution from the output back to the patches. A unit is a row of the output.

typedef struct {
  TensorRef patches, bias, output;
  Geometry back;
  int bias_item_stride, item_rows, channels;
  float low, high;
} $Arguments;

STEP $Run(global const $Arguments* arguments, Buffers buffers, int first_unit, int end_unit) {
  const $Arguments args = *arguments;
  const Geometry g = args.back;
  const View patches = ViewOf(buffers, args.patches), bias = ViewOf(buffers, args.bias),
             output = ViewOf(buffers, args.output);
  const int span_y = (g.size_y - 1) * g.dilation_y + 1, span_x = (g.size_x - 1) * g.dilation_x + 1;
  const bool is_dilated = g.dilation_y > 1 || g.dilation_x > 1;
  for (int row = first_unit; row < end_unit; ++row) {
    const int y = row % g.in_height + g.pad_top;
    const int last_row = y < 0 ? -1 : min(y / g.stride_y, g.out_height - 1);
    const int first_patch = row / g.in_height * g.out_height * g.out_width;
    const int bias_start = row / args.item_rows * args.bias_item_stride;
    int last_column = -1;
    NO_UNROLL for (int column = 0; column < g.in_width; ++column) {
      const int x = column + g.pad_left;
      while (last_column + 1 < g.out_width && (last_column + 1) * g.stride_x <= x) ++last_column;
      NO_UNROLL for (int channel = 0; channel < args.channels; channel += LANES) {
        Vec sum = LoadReals(bias, bias_start + channel, TYPE_1);
        NO_UNROLL for (int i = last_row; i >= 0 && y - i * g.stride_y < span_y; --i) {
          NO_UNROLL for (int j = last_column; j >= 0 && x - j * g.stride_x < span_x; --j) {
            int ky = y - i * g.stride_y, kx = x - j * g.stride_x;
            if (is_dilated) {
              if (ky % g.dilation_y != 0 || kx % g.dilation_x != 0) continue;
              ky /= g.dilation_y, kx /= g.dilation_x;
            }
            const int tap = ((first_patch + i * g.out_width + j) * g.size_y + ky) * g.size_x + kx;
            sum += LoadReals(patches, tap * args.channels + channel, TYPE_0);
          }
        }
        StoreReals(Clamp(sum, args.low, args.high), output,
                   (row * g.in_width + column) * args.channels + channel, args.channels - channel,
                   OUT_TYPE);
      }
    }
  }
}
