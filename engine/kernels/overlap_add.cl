// Adds up, for each output pixel, the patches that cover it. The geometry is that of the
// convolution from the output back to the patches. A unit is a row of the output.

typedef struct {
  TensorRef patches, bias, output;
  Geometry back;
  int patch_rows, patch_columns, bias_item_stride, item_rows, channels;
  float low, high;
} $Arguments;

STEP $Run(global const $Arguments* arguments, Buffers buffers, int first_unit, int end_unit) {
  const $Arguments args = *arguments;
  const Geometry g = args.back;
  const View patches = ViewOf(buffers, args.patches), bias = ViewOf(buffers, args.bias),
             output = ViewOf(buffers, args.output);
  for (int row = first_unit; row < end_unit; ++row) {
    const int y = row % g.in_height + g.pad_top;
    const int last_row = min(y / g.stride_y, args.patch_rows - 1);
    NO_UNROLL for (int column = 0; column < g.in_width; ++column) {
      const int x = column + g.pad_left;
      const int last_column = min(x / g.stride_x, args.patch_columns - 1);
      NO_UNROLL for (int channel = 0; channel < args.channels; channel += LANES) {
        Vec sum = LoadReals(bias, row / args.item_rows * args.bias_item_stride + channel, TYPE_1);
        NO_UNROLL for (int i = last_row; i >= 0 && y - i * g.stride_y < g.size_y; --i) {
          NO_UNROLL for (int j = last_column; j >= 0 && x - j * g.stride_x < g.size_x; --j) {
            const int patch = (row / g.in_height * args.patch_rows + i) * args.patch_columns + j;
            const int tap = (patch * g.size_y + y - i * g.stride_y) * g.size_x + x - j * g.stride_x;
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
