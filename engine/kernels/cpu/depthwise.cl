// Depthwise convolution with one output channel for each input channel. A tile is ROWS neighbouring
// pixels of one vector of channels, so that overlapping windows share their loads.
//
// SIZE_X, STRIDE_X and DILATION_X describe the window's width. The weights are packed for each
// vector of channels: the bias, if QUANTIZED the requantization factors, then the taps.Quantized
// products are summed in integers, or IN_FLOATS where those are exact and faster.

#if QUANTIZED
#include "cpu/quantized_epilogue.cl"
#else
#include "cpu/epilogue.cl"
#endif

#define SPAN ((ROWS - 1) * STRIDE_X + (SIZE_X - 1) * DILATION_X + 1)

typedef struct {
  View input;
  long input_start;  // Of the first image row that the window covers.
  long pitch, row_step, first_pixel;
  global const Number* weights;
  int first_tap, tap_rows, panel_size;
  int in_width, out_width, channels;
} $Row;

INLINE void $AddRow(Number sums[ROWS], const $Row* row, global const Number* taps, long at,
                    int left, const bool is_inner) {
  Number w[SIZE_X];
  UNROLL for (int kx = 0; kx < SIZE_X; ++kx) w[kx] = taps[kx];
#if QUANTIZED && FOR_NEON
  short4 narrow[SIZE_X];
  UNROLL for (int kx = 0; kx < SIZE_X; ++kx) {
    narrow[kx] = convert_short4(w[kx]);
    HIDE_VECTOR(narrow[kx]);  // Else LLVM widens it again with shifts.
  }
#endif
  View input = row->input;
  const long bytes = QUANTIZED ? 1 : sizeof(float);
  input.data += at * bytes;
  HIDE(left);  // Else each left + i takes a register.
  global char* third = input.data;
  UNROLL for (int i = 0; i < SPAN; ++i) {
    // One pointer per three pixels; otherwise each takes a register or an addition.
    if (i % 3 == 0) {
      if (i > 0) third += 3 * row->pitch * bytes;
      HIDE(third);
    }
    input.data = third + i % 3 * row->pitch * bytes;
    if (!is_inner && (uint)(left + i) >= (uint)row->in_width) continue;
#if !QUANTIZED
    const Vec value = Load((Source)input.data);
#elif FOR_NEON
    const short4 value = convert_short4(LoadInts(input, 0, TYPE_0)) - (short)input.zero_point;
#elif IN_FLOATS
    const Vec value = CONVERT(float)(LoadInts(input, 0, TYPE_0) - input.zero_point);
#else
    const Ints value = LoadInts(input, 0, TYPE_0) - input.zero_point;
#endif
    UNROLL for (int kx = 0; kx < SIZE_X; ++kx) {
      const int from = i - kx * DILATION_X, column = from / STRIDE_X;
      if (from < 0 || from % STRIDE_X != 0 || column >= ROWS) continue;
#if QUANTIZED && FOR_NEON
      sums[column] = AddProducts(sums[column], value, narrow[kx]);
#elif QUANTIZED && !IN_FLOATS
      sums[column] = AddPairProducts(sums[column], value, w[kx]);
#else
      sums[column] += value * w[kx];
#endif
    }
  }
}

// An inner tile lies wholly within the input, and needs no checks.
INLINE void $ComputeTile(const $Row* row, int x, int left, const Destination* to) {
  int is_inner = left >= 0 && left + SPAN <= row->in_width;
  global const Number* panel = row->weights;
  const int last = max(row->channels - LANES, 0);
  NO_UNROLL for (int next = 0; next < row->channels; next += LANES, panel += row->panel_size) {
    const Panel channels = {0, min(next, last)};
    Number sums[ROWS];
    UNROLL for (int c = 0; c < ROWS; ++c) sums[c] = IN_FLOATS ? (Number)(0) : panel[0];
    global const Number* taps = panel + row->first_tap;
    long at = row->input_start + left * row->pitch + channels.last;
    HIDE(is_inner);  // Else LLVM duplicates the code after the branch too.
    if (is_inner) {
      NO_UNROLL for (int ky = 0; ky < row->tap_rows; ++ky, taps += SIZE_X, at += row->row_step)
          $AddRow(sums, row, taps, at, left, true);
    } else {
      NO_UNROLL for (int ky = 0; ky < row->tap_rows; ++ky, taps += SIZE_X, at += row->row_step)
          $AddRow(sums, row, taps, at, left, false);
    }
#if QUANTIZED
    global const Ints* header = (global const Ints*)panel;
    Ints whole[ROWS];
    UNROLL for (int c = 0; c < ROWS; ++c) whole[c] =
        CONVERT(int)(sums[c]) + (IN_FLOATS ? header[0] : 0);
    $Finish(whole, ROWS, 1, row->out_width - x, row->first_pixel + x, channels, header + 1, 1, to);
#else
    $Finish(sums, ROWS, 1, row->out_width - x, row->first_pixel + x, channels, to);
#endif
  }
}

typedef struct {
  Layer layer;
  Geometry geometry;
} $Arguments;

// A unit is an output row, counted across all images.
STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const Geometry g = args->geometry;
  const Destination to = DestinationOf(&args->layer, buffers);
  const long pitch = Pitch(args->layer.input, args->layer.channels);
  for (int unit = first_unit; unit < end_unit; ++unit) {
    const int top = unit % g.out_height * g.stride_y - g.pad_top;
    const int first_tap = top < 0 ? (g.dilation_y - 1 - top) / g.dilation_y : 0;
    const int end_tap = min(g.size_y, (g.in_height - top + g.dilation_y - 1) / g.dilation_y);
    const int first_y = min(top + first_tap * g.dilation_y, g.in_height - 1);
    const $Row row = {ViewOf(buffers, args->layer.input),
                      (unit / g.out_height * g.in_height + first_y) * g.in_width * pitch,
                      pitch,
                      g.dilation_y * pitch * g.in_width,
                      unit * g.out_width,
                      (global const Number*)Packed(buffers, args->layer.weights),
                      1 + 2 * QUANTIZED + first_tap * SIZE_X,
                      end_tap - first_tap,
                      1 + 2 * QUANTIZED + g.size_y * SIZE_X,
                      g.in_width,
                      g.out_width,
                      args->layer.channels};
    for (int next = 0; next < g.out_width; next += ROWS) {
      // Like the last vector, the last tile starts early.
      const int x = min(next, max(g.out_width - ROWS, 0));
      $ComputeTile(&row, x, x * STRIDE_X - g.pad_left, &to);
    }
  }
}
