// Convolution as a matrix product. A tile of ROWS pixels by VECS vectors of output channels stays
// in registers while one input scalar at a time is broadcast against the weights.
//
// The weights are packed in panels of VECS vectors of channels: the bias, then each tap's input
// channels. After the last panel come zeros, which stand in for the padding.
// With POINTWISE, output pixel i reads input pixel i alone.

#define PANEL (VECS * LANES)

INLINE void $Accumulate(Vec sums[ROWS][VECS], const int rows, Source pixels[ROWS], Weights weights,
                        int depth) {
  NO_UNROLL for (size_t k = 0; k < (size_t)depth; ++k) {
    Vec w[VECS];
    UNROLL for (int v = 0; v < VECS; ++v) w[v] = weights[v];
    weights += VECS;
    UNROLL for (int r = 0; r < ROWS; ++r) {
      if (r >= rows) continue;
      const Vec x = (Vec)(LoadOne(pixels[r] + k));
      UNROLL for (int v = 0; v < VECS; ++v) sums[r][v] += x * w[v];
    }
  }
}

typedef struct {
  Source residual;  // Null if there is none.
  Sink output;
  int pixel_stride;
  int channels;  // In this panel.
  float low, high;
} $Destination;

INLINE Vec $Epilogue(Vec sum, const $Destination* to) {
  const Vec a = Clamp(sum, to->low, to->high);
  return FUNCTION;
}

// For the last pixels and the last channels, where the tile sticks out.
INLINE void $FinishRagged(Vec sums[ROWS][VECS], const int filled, int rows, int pixel,
                          const $Destination* to) {
  Vec spilled[ROWS][VECS];
  UNROLL for (int r = 0; r < ROWS; ++r) {
    UNROLL for (int v = 0; v < VECS; ++v) {
      if (r < filled) spilled[r][v] = sums[r][v];
    }
  }
  NO_UNROLL for (int r = 0; r < rows; ++r) {
    UNROLL for (int v = 0; v < VECS; ++v) {
      const int room = to->channels - v * LANES;
      if (room <= 0) continue;
      const int at = (pixel + r) * to->pixel_stride + v * LANES;
      Vec sum = spilled[r][v];
      if (to->residual) sum += Load(to->residual + at);
      StoreUpTo($Epilogue(sum, to), to->output + at, room);
    }
  }
}

INLINE void $Finish(Vec sums[ROWS][VECS], int rows, int pixel, const $Destination* to) {
  if (rows < ROWS || to->channels < PANEL) {
    $FinishRagged(sums, ROWS, min(rows, ROWS), pixel, to);
    return;
  }
  if (to->residual) {
    Source residual = to->residual + pixel * to->pixel_stride;
    UNROLL for (int r = 0; r < ROWS; ++r, residual += to->pixel_stride) {
      UNROLL for (int v = 0; v < VECS; ++v) sums[r][v] += Load(residual + v * LANES);
    }
  }
  Sink output = to->output + pixel * to->pixel_stride;
  UNROLL for (int r = 0; r < ROWS; ++r, output += to->pixel_stride) {
    UNROLL for (int v = 0; v < VECS; ++v) Store($Epilogue(sums[r][v], to), output + v * LANES);
  }
}

INLINE void $StartFromBias(Vec sums[ROWS][VECS], Weights panel) {
  UNROLL for (int r = 0; r < ROWS; ++r) {
    UNROLL for (int v = 0; v < VECS; ++v) sums[r][v] = panel[v];
  }
}

#if POINTWISE

INLINE void $ComputePixels(int pixel, int end, Source input, int in_channels, int depth,
                           Weights panel, const $Destination* to) {
  Vec sums[ROWS][VECS];
  Source pixels[ROWS];
  for (; pixel < end - 1; pixel += ROWS) {
    UNROLL for (int r = 0; r < ROWS; ++r) pixels[r] = input + min(pixel + r, end - 1) * in_channels;
    $StartFromBias(sums, panel);
    $Accumulate(sums, ROWS, pixels, panel + VECS, depth);
    $Finish(sums, end - pixel, pixel, to);
  }
  if (pixel == end - 1) {  // A lone pixel, as in every fully connected layer, wastes no tile.
    pixels[0] = input + pixel * in_channels;
    $StartFromBias(sums, panel);
    $Accumulate(sums, 1, pixels, panel + VECS, depth);
    $FinishRagged(sums, 1, 1, pixel, to);
  }
}

#else

INLINE void $ComputePixels(int pixel, int end, Source input, int in_channels, int depth,
                           Weights panel, const $Destination* to, const Geometry* g, Source zeros) {
  int x = pixel % g->out_width;
  int y = pixel / g->out_width % g->out_height;
  int image = pixel / g->out_width / g->out_height;
  const int span_x = (g->size_x - 1) * g->dilation_x + 1;
  const bool taps_adjoin = g->dilation_x == 1 && depth == in_channels;

  for (; pixel < end; pixel += ROWS) {
    Vec sums[ROWS][VECS];
    Source pixels[ROWS];
    Weights weights = panel + VECS;
    $StartFromBias(sums, panel);

    // A tile within one row and away from the sides reads evenly spaced pixels. With few channels
    // that matters most: a whole row of taps is then one run.
    const int left = x * g->stride_x - g->pad_left;
    const bool is_inner = left >= 0 && x + ROWS <= g->out_width &&
                          left + (ROWS - 1) * g->stride_x + span_x <= g->in_width;
    const int taps_per_run = is_inner && taps_adjoin ? g->size_x : 1;
    for (int ky = 0; ky < g->size_y; ++ky) {
      for (int kx = 0; kx < g->size_x; kx += taps_per_run, weights += taps_per_run * depth * VECS) {
        const int offset_y = ky * g->dilation_y - g->pad_top;
        const int offset_x = kx * g->dilation_x - g->pad_left;
        if (is_inner) {
          const int in_y = y * g->stride_y + offset_y;
          if ((uint)in_y >= (uint)g->in_height) continue;
          Source first =
              input + ((image * g->in_height + in_y) * g->in_width + x * g->stride_x + offset_x) *
                          in_channels;
          UNROLL for (int r = 0; r < ROWS; ++r) pixels[r] =
              first + (size_t)r * (g->stride_x * in_channels);
        } else {
          Source found[ROWS];
          int row_x = x, row_y = y, row_image = image;
          NO_UNROLL for (int r = 0; r < ROWS; ++r) {
            const int in_y = row_y * g->stride_y + offset_y;
            const int in_x = row_x * g->stride_x + offset_x;
            const bool inside = pixel + r < end && (uint)in_y < (uint)g->in_height &&
                                (uint)in_x < (uint)g->in_width;
            found[r] = inside ? input + ((row_image * g->in_height + in_y) * g->in_width + in_x) *
                                            in_channels
                              : zeros;
            if (++row_x == g->out_width) row_x = 0, ++row_y;
            if (row_y == g->out_height) row_y = 0, ++row_image;
          }
          UNROLL for (int r = 0; r < ROWS; ++r) pixels[r] = found[r];
        }
        $Accumulate(sums, ROWS, pixels, weights, taps_per_run * depth);
      }
    }
    $Finish(sums, end - pixel, pixel, to);

    for (x += ROWS; x >= g->out_width; x -= g->out_width) {
      if (++y == g->out_height) y = 0, ++image;
    }
  }
}

#endif

typedef struct {
  TensorRef input, residual, output, weights;
  int has_residual;
  float low, high;
  int pixels, groups, depth, group_channels, block_pixels;
#if !POINTWISE
  Geometry geometry;
#endif
} $Arguments;

// A unit is a block of pixels in one panel. Consecutive units share their pixels, so those stay in
// cache while the panels pass.
STEP $Run(global const $Arguments* arguments, Buffers buffers, int first_unit, int end_unit) {
  const $Arguments args = *arguments;
#if POINTWISE
  const int panel_size = (1 + args.depth) * VECS;
#else
  const int panel_size = (1 + args.geometry.size_y * args.geometry.size_x * args.depth) * VECS;
#endif
  const int group_panels = (args.group_channels + PANEL - 1) / PANEL;
  const int panels = args.groups * group_panels;
  Weights weights = Packed(buffers, args.weights);
  for (int unit = first_unit; unit < end_unit; ++unit) {
    const int panel = unit % panels;
    const int pixel = unit / panels * args.block_pixels;
    const int group = panel / group_panels;
    const int channel_in_group = panel % group_panels * PANEL;
    const int channel = group * args.group_channels + channel_in_group;
    const $Destination to = {args.has_residual ? Input(buffers, args.residual) + channel : 0,
                             Output(buffers, args.output) + channel,
                             args.groups * args.group_channels,
                             args.group_channels - channel_in_group,
                             args.low,
                             args.high};
    const int end = min(pixel + args.block_pixels, args.pixels);
    Source input = Input(buffers, args.input) + group * args.depth;
#if POINTWISE
    $ComputePixels(pixel, end, input, args.groups * args.depth, args.depth,
                   weights + panel * panel_size, &to);
#else
    $ComputePixels(pixel, end, input, args.groups * args.depth, args.depth,
                   weights + panel * panel_size, &to, &args.geometry,
                   (Source)(weights + panels * panel_size));
#endif
  }
}
