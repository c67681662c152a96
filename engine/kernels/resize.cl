// Resampling by tables of taps, of which NEAREST has one for each pixel. A unit is a row of the
// output, counted through all images.

typedef struct {
  int index;  // Negative for a pixel that is outside.
  float weight;
} $Tap;

// The rows' taps follow, then the columns'.
typedef struct {
  TensorRef input, output;
  int in_height, in_width, out_height, out_width, channels;
  float outside_value;
  int row_taps, column_taps;
} $Arguments;

INLINE void $ComputeRow(const $Arguments* args, View input, View output, int row,
                        global const $Tap* taps, const int row_taps, const int column_taps) {
  const int channels = args->channels;
  const int image = row / args->out_height * args->in_height;
  global const $Tap* down = taps + row % args->out_height * row_taps;
  global const $Tap* across = taps + args->out_height * row_taps;
  NO_UNROLL for (int column = 0; column < args->out_width; ++column, across += column_taps) {
    const bool is_inside = down->index >= 0 && across->index >= 0;
    NO_UNROLL for (int channel = 0; channel < channels; channel += LANES) {
#define AT(y, x)                                                                                 \
  LoadNumbers(input,                                                                             \
              ((image + down[y].index) * args->in_width + across[x].index) * channels + channel, \
              TYPE_0)
#if IS_WHOLE
      Number value = convert_long_sat(args->outside_value);
#else
      Number value = args->outside_value;
#endif
#if NEAREST
      if (is_inside) value = AT(0, 0);
#else
      for (int y = 0; y < row_taps && is_inside; ++y) {
        Vec line = AT(y, 0) * across[0].weight;
        for (int x = 1; x < column_taps; ++x) line += AT(y, x) * across[x].weight;
        value = y == 0 ? line * down[y].weight : value + line * down[y].weight;
      }
#endif
#undef AT
      StoreNumbers(value, output, (row * args->out_width + column) * channels + channel,
                   channels - channel, OUT_TYPE);
    }
  }
}

STEP $Run(global const $Arguments* arguments, Buffers buffers, int first_unit, int end_unit) {
  const $Arguments args = *arguments;
  const View input = ViewOf(buffers, args.input), output = ViewOf(buffers, args.output);
  global const $Tap* taps = (global const $Tap*)(arguments + 1);
  for (int row = first_unit; row < end_unit; ++row) {
    if (!NEAREST && args.row_taps == 2 && args.column_taps == 2) {
      $ComputeRow(&args, input, output, row, taps, 2, 2);
    } else {
      $ComputeRow(&args, input, output, row, taps, args.row_taps, args.column_taps);
    }
  }
}
