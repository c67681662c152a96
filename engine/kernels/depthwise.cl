// Depthwise convolution with one output channel for each input channel. A tile is COLUMNS
// neighbouring pixels of one vector of channels, so that overlapping windows share their loads.
//
// SIZE_X, STRIDE_X and DILATION_X describe the window's width. The weights are packed for each
// vector of channels: the bias, then the taps.

#define SPAN ((COLUMNS - 1) * STRIDE_X + (SIZE_X - 1) * DILATION_X + 1)

typedef global const Vec* Weights;

typedef struct {
  Source input;  // The start of the first image row that the window covers.
  Source residual;
  Sink output;
  Weights weights;
  int skipped_taps, tap_rows, panel_size;
  int row_step, in_width, out_width, channels;
  float low, high;
} Row;

// An inner tile lies wholly within the input and the output, and needs no checks.
INLINE void ComputeTile(const Row* row, int x, int left, const bool is_inner) {
  const size_t channels = row->channels;
  const int columns = is_inner ? COLUMNS : row->out_width - x;
  Weights panel = row->weights;
  NO_UNROLL for (int channel = 0; channel < row->channels; channel += LANES, panel += row->panel_size) {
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
          if (start >= 0 && start % STRIDE_X == 0 && start / STRIDE_X < COLUMNS) sums[start / STRIDE_X] += value * w[kx];
        }
      }
    }

    const size_t at = x * channels + channel;
    const int room = row->channels - channel;
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
      if (row->residual && c < columns) sums[c] += Load(row->residual + at + c * channels);
      sums[c] = Clamp(sums[c], row->low, row->high);
      sums[c] = Function(sums[c], sums[c]);
    }
    if (room >= LANES) {
      UNROLL for (int c = 0; c < COLUMNS; ++c) {
        if (c < columns) Store(sums[c], row->output + at + c * channels);
      }
    } else {
      Vec spilled[COLUMNS];
      UNROLL for (int c = 0; c < COLUMNS; ++c) spilled[c] = sums[c];
      NO_UNROLL for (int c = 0; c < min(columns, COLUMNS); ++c) StorePart(spilled[c], row->output + at + c * channels, room);
    }
  }
}

// A work-item takes some rows of the output, counted through all images.
KERNEL run(INPUT(input), INPUT(residual), OUTPUT(output), Weights weights, int has_residual, float low, float high,
           int rows, int rows_per_work_item, int in_height, int in_width, int out_height, int out_width, int channels,
           int size_y, int stride_y, int dilation_y, int pad_top, int pad_left) {
  const int end = EndUnit(rows_per_work_item, rows);
  for (int index = FirstUnit(rows_per_work_item); index < end; ++index) {
    const int top = index % out_height * stride_y - pad_top;
    const int first_tap = top < 0 ? (dilation_y - 1 - top) / dilation_y : 0;
    const int end_tap = min(size_y, (in_height - top + dilation_y - 1) / dilation_y);
    const int first_y = min(top + first_tap * dilation_y, in_height - 1);
    const int at = index * out_width * channels;
    const Row row = {VIEW(input) + (index / out_height * in_height + first_y) * in_width * channels,
                     has_residual ? VIEW(residual) + at : 0, VIEW(output) + at, weights,
                     first_tap * SIZE_X, end_tap - first_tap, 1 + size_y * SIZE_X,
                     min(dilation_y, in_height) * in_width * channels, in_width, out_width, channels, low, high};
    for (int x = 0; x < out_width; x += COLUMNS) {
      const int left = x * STRIDE_X - pad_left;
      if (left >= 0 && left + SPAN <= in_width && x + COLUMNS <= out_width) {
        ComputeTile(&row, x, left, true);
      } else {
        ComputeTile(&row, x, left, false);
      }
    }
  }
}
