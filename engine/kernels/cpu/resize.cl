// Resampling by tables of taps, of which NEAREST has one for each pixel. A unit is a row of the
// output, counted across all images.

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
  const int channels = args->channels, last = max(channels - LANES, 0);
  const long in_pitch = Pitch(args->input, channels), out_pitch = Pitch(args->output, channels);
  const long image = row / args->out_height * args->in_height;
  global const $Tap* down = taps + row % args->out_height * row_taps;
  global const $Tap* across = taps + args->out_height * row_taps;
  const long row_size = args->in_width * in_pitch;
  const long upper = (image + down[0].index) * row_size,
             lower = (image + down[row_taps - 1].index) * row_size;
  long at = (long)row * args->out_width * out_pitch;
  NO_UNROLL for (int column = 0; column < args->out_width;
                 ++column, across += column_taps, at += out_pitch) {
    const bool is_inside = down->index >= 0 && across->index >= 0;
    const long left = across[0].index * in_pitch, right = across[column_taps - 1].index * in_pitch;
#define AT(position) LoadNumbers(input, (position) + channel, TYPE_0)
#define FOR_CHANNELS(value)                                        \
  NO_UNROLL for (int next = 0; next < channels; next += LANES) {   \
    const long channel = min(next, last);                          \
    StoreNumbers(value, output, at + channel, channels, OUT_TYPE); \
  }
    if (!is_inside) {
#if IS_INTEGER
      FOR_CHANNELS((Number)(convert_long_sat(args->outside_value)))
#else
      FOR_CHANNELS((Number)(args->outside_value))
#endif
      continue;
    }
#if NEAREST
    FOR_CHANNELS(AT(upper + left))
#else
    if (row_taps == 2 && column_taps == 2) {
      const float x0 = across[0].weight, x1 = across[1].weight, y0 = down[0].weight,
                  y1 = down[1].weight;
      FOR_CHANNELS((AT(upper + left) * x0 + AT(upper + right) * x1) * y0 +
                   (AT(lower + left) * x0 + AT(lower + right) * x1) * y1)
      continue;
    }
    NO_UNROLL for (int channel = 0; channel < channels; channel += LANES) {
      Vec value = 0;
      for (int y = 0; y < row_taps; ++y) {
        const long start = (image + down[y].index) * row_size;
        Vec line = AT(start + left) * across[0].weight;
        for (int x = 1; x < column_taps; ++x)
          line += AT(start + across[x].index * in_pitch) * across[x].weight;
        value = y == 0 ? line * down[y].weight : value + line * down[y].weight;
      }
      StoreNumbers(value, output, at + channel, channels - channel, OUT_TYPE);
    }
#endif
#undef FOR_CHANNELS
#undef AT
  }
}

STEP $Run(global const $Arguments* arguments, Buffers buffers, int first_unit, int end_unit) {
  const $Arguments args = *arguments;
  const View input = ViewOf(buffers, args.input), output = ViewOf(buffers, args.output);
  global const $Tap* taps = (global const $Tap*)(arguments + 1);
  for (int row = first_unit; row < end_unit; ++row) {
    $ComputeRow(&args, input, output, row, taps, args.row_taps, args.column_taps);
  }
}
