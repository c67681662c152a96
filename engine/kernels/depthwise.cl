// Depthwise convolution with one output channel for each input channel. A tile is COLUMNS
// neighbouring pixels of one vector of channels, so that overlapping windows share their loads.
//
// SIZE_X, STRIDE_X and DILATION_X describe the window's width. The weights are packed for each
// vector of channels: the bias, then the taps.

#define SPAN ((COLUMNS - 1) * STRIDE_X + (SIZE_X - 1) * DILATION_X + 1)

typedef struct {
  Source input;  // The start of the first image row that the window covers.
  Source residual;
  Sink output;
  Weights weights;
  int skipped_taps, tap_rows, panel_size;
  int row_step, in_width, out_width, channels;
  float low, high;
} $Row;

// An inner tile lies wholly within the input and the output, and needs no checks.
INLINE void $ComputeTile(const $Row* row, int x, int left, const bool is_inner) {
  const size_t channels = row->channels;
  const int columns = is_inner ? COLUMNS : row->out_width - x;
  Weights panel = row->weights;
  NO_UNROLL for (int channel = 0; channel < row->channels;
                 channel += LANES, panel += row->panel_size) {
    Vec sums[COLUMNS];
    UNROLL for (int c = 0; c < COLUMNS; ++c) sums[c] = panel[0];
    Weights taps = panel + 1 + row->skipped_taps;
    Source input = row->input + left * row->channels + channel;
    NO_UNROLL for (int ky = 0; ky < row->tap_rows; ++ky, taps += SIZE_X, input += row->row_step) {
      Vec w[SIZE_X];
      UNROLL for (int kx = 0; kx < SIZE_X; ++kx) w[kx] = taps[kx];
      UNROLL for (int i = 0; i < SPAN; ++i) {
        if (!is_inner && (uint)(left + i) >= (uint)row->in_width) continue;
        const Vec value = Load(input + i * channels);
        UNROLL for (int kx = 0; kx < SIZE_X; ++kx) {
          const int start = i - kx * DILATION_X;
          if (start >= 0 && start % STRIDE_X == 0 && start / STRIDE_X < COLUMNS)
            sums[start / STRIDE_X] += value * w[kx];
        }
      }
    }

    const size_t at = x * channels + channel;
    const int room = row->channels - channel;
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
      if (row->residual && c < columns) sums[c] += Load(row->residual + at + c * channels);
      const Vec a = Clamp(sums[c], row->low, row->high);
      sums[c] = FUNCTION;
    }
    if (room >= LANES) {
      UNROLL for (int c = 0; c < COLUMNS; ++c) {
        if (c < columns) Store(sums[c], row->output + at + c * channels);
      }
    } else {
      Vec spilled[COLUMNS];
      UNROLL for (int c = 0; c < COLUMNS; ++c) spilled[c] = sums[c];
      NO_UNROLL for (int c = 0; c < min(columns, COLUMNS); ++c)
          StorePart(spilled[c], row->output + at + c * channels, room);
    }
  }
}

typedef struct {
  TensorRef input, residual, output, weights;
  int has_residual;
  float low, high;
  int channels;
  Geometry geometry;
} $Arguments;

// A unit is a row of the output, counted through all images.
STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const Geometry g = args->geometry;
  const int channels = args->channels;
  for (int unit = first_unit; unit < end_unit; ++unit) {
    const int top = unit % g.out_height * g.stride_y - g.pad_top;
    const int first_tap = top < 0 ? (g.dilation_y - 1 - top) / g.dilation_y : 0;
    const int end_tap = min(g.size_y, (g.in_height - top + g.dilation_y - 1) / g.dilation_y);
    const int first_y = min(top + first_tap * g.dilation_y, g.in_height - 1);
    const int at = unit * g.out_width * channels;
    const $Row row = {Input(buffers, args->input) +
                          (unit / g.out_height * g.in_height + first_y) * g.in_width * channels,
                      args->has_residual ? Input(buffers, args->residual) + at : 0,
                      Output(buffers, args->output) + at,
                      Packed(buffers, args->weights),
                      first_tap * SIZE_X,
                      end_tap - first_tap,
                      1 + g.size_y * SIZE_X,
                      min(g.dilation_y, g.in_height) * g.in_width * channels,
                      g.in_width,
                      g.out_width,
                      channels,
                      args->low,
                      args->high};
    for (int x = 0; x < g.out_width; x += COLUMNS) {
      const int left = x * STRIDE_X - g.pad_left;
      if (left >= 0 && left + SPAN <= g.in_width && x + COLUMNS <= g.out_width) {
        $ComputeTile(&row, x, left, true);
      } else {
        $ComputeTile(&row, x, left, false);
      }
    }
  }
}
