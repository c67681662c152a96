// Depthwise convolution with one output channel for each input channel. A tile is COLUMNS
// neighbouring pixels of one vector of channels, so that overlapping windows share their loads.
//
// SIZE_X, STRIDE_X and DILATION_X describe the window's width. The weights are packed for each
// vector of channels: the bias, if QUANTIZED the factors from sums to output steps, then the taps.
// Quantized sums are integers.

#define SPAN ((COLUMNS - 1) * STRIDE_X + (SIZE_X - 1) * DILATION_X + 1)

typedef struct {
  View input, residual, output;  // Without a residual, its data is null.
  int input_start;               // Of the first image row that the window covers.
  int output_start;
  global const Number* weights;
  int first_tap, tap_rows, panel_size;
  int row_step, in_width, out_width, channels;
  float low, high;
} $Row;

// An inner tile lies wholly within the input and the output, and needs no checks.
INLINE void $ComputeTile(const $Row* row, int x, int left, const bool is_inner) {
  const long channels = row->channels;
  const int columns = is_inner ? COLUMNS : row->out_width - x;
  const int out_type = QUANTIZED ? QUINT8 : FP32;
  global const Number* panel = row->weights;
  NO_UNROLL for (long channel = 0; channel < channels; channel += LANES, panel += row->panel_size) {
    Number sums[COLUMNS];
    UNROLL for (int c = 0; c < COLUMNS; ++c) sums[c] = panel[0];
    global const Number* taps = panel + row->first_tap;
    long start = row->input_start + left * channels + channel;
    NO_UNROLL for (int ky = 0; ky < row->tap_rows; ++ky, taps += SIZE_X, start += row->row_step) {
      Number w[SIZE_X];
      UNROLL for (int kx = 0; kx < SIZE_X; ++kx) w[kx] = taps[kx];
#if QUANTIZED && FOR_NEON
      short4 narrow[SIZE_X];
      UNROLL for (int kx = 0; kx < SIZE_X; ++kx) {
        narrow[kx] = convert_short4(w[kx]);
        HIDE_VECTOR(narrow[kx]);  // Or it is widened again with shifts.
      }
#endif
      HIDE(left);  // Or each left + i takes a register.
      UNROLL for (int i = 0; i < SPAN; ++i) {
        if (!is_inner && (uint)(left + i) >= (uint)row->in_width) continue;
        const Number value = LoadNumbers(row->input, start + i * channels, TYPE_0);
        UNROLL for (int kx = 0; kx < SIZE_X; ++kx) {
          const int from = i - kx * DILATION_X;
          if (from < 0 || from % STRIDE_X != 0 || from / STRIDE_X >= COLUMNS) continue;
#if QUANTIZED && FOR_NEON
          sums[from / STRIDE_X] =
              AddProducts(sums[from / STRIDE_X],
                          convert_short4(value) - (short)row->input.zero_point, narrow[kx]);
#elif QUANTIZED
          sums[from / STRIDE_X] =
              AddPairProducts(sums[from / STRIDE_X], value - row->input.zero_point, w[kx]);
#else
          sums[from / STRIDE_X] += value * w[kx];
#endif
        }
      }
    }

    const long at = row->output_start + x * channels + channel;
    const int room = channels - channel;
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
#if QUANTIZED
      sums[c] = ClampSteps(Rescale(sums[c], panel[1], panel[2]), row->low, row->high,
                           row->output.zero_point);
#else
      if (row->residual.data && c < columns)
        sums[c] += LoadReals(row->residual, at + c * channels, FP32);
      const Vec a = Clamp(sums[c], row->low, row->high);
      sums[c] = FUNCTION;
#endif
    }
    if (room >= LANES) {
      UNROLL for (int c = 0; c < COLUMNS; ++c) {
        if (c < columns) StoreNumbers(sums[c], row->output, at + c * channels, LANES, out_type);
      }
    } else {
      Number spilled[COLUMNS];
      UNROLL for (int c = 0; c < COLUMNS; ++c) spilled[c] = sums[c];
      NO_UNROLL for (int c = 0; c < min(columns, COLUMNS); ++c) {
        StoreNumbers(spilled[c], row->output, at + c * channels, room, out_type);
      }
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
  View residual = ViewOf(buffers, args->residual);
  if (!args->has_residual) residual.data = 0;
  for (int unit = first_unit; unit < end_unit; ++unit) {
    const int top = unit % g.out_height * g.stride_y - g.pad_top;
    const int first_tap = top < 0 ? (g.dilation_y - 1 - top) / g.dilation_y : 0;
    const int end_tap = min(g.size_y, (g.in_height - top + g.dilation_y - 1) / g.dilation_y);
    const int first_y = min(top + first_tap * g.dilation_y, g.in_height - 1);
    const $Row row = {ViewOf(buffers, args->input),
                      residual,
                      ViewOf(buffers, args->output),
                      (unit / g.out_height * g.in_height + first_y) * g.in_width * channels,
                      unit * g.out_width * channels,
                      (global const Number*)Packed(buffers, args->weights),
                      1 + 2 * QUANTIZED + first_tap * SIZE_X,
                      end_tap - first_tap,
                      1 + 2 * QUANTIZED + g.size_y * SIZE_X,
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
