// From a tile of FP32 sums to outputs: the residual, the clamp and FUNCTION. `sums` has `height`
// consecutive pixels, of which `rows` exist, by `width` vectors.
//
// IS_SHORT means that FUNCTION fits in the registers beside a tile. With HAS_DIVISOR it reads
// `divisor`, which is OnePlusExpOfMinus(a).

INLINE Vec $Residual(const Destination* to, long pixel, int channel) {
  const int start = min(channel, to->residual_channels);
  return KeepLanes(Load(to->residual + pixel * to->residual_pitch + start),
                   to->residual_channels - start, 0);
}

INLINE Vec $Function(Vec a, Vec divisor) { return FUNCTION; }

// In place, in groups of four.
STEP $Activate(Vec* values, int count) {
  NO_UNROLL for (int first = 0; first < count; first += 4, values += 4) {
    Vec divisors[4];
    if (HAS_DIVISOR) OnePlusExpsOfMinus(values, divisors, 4);
    UNROLL for (int i = 0; i < 4; ++i) values[i] = $Function(values[i], divisors[i]);
  }
}

INLINE void $Spill(const Vec* sums, const int count, Vec spilled[MOST_SUMS]) {
  FOR_SUMS(i, (count + 3) / 4 * 4) spilled[i] = i < count ? sums[i] : (Vec)(0);
}

// The slow path, for any tile.
STEP $FinishSpilled(Vec* sums, int width, int rows, long pixel, Panel panel,
                    const Destination* to) {
  const bool residual_is_first = to->residual_channels > 0 && !to->residual_is_last;
  NO_UNROLL for (int v = 0; v < width; ++v) {
    NO_UNROLL for (int r = 0; r < rows; ++r) {
      Vec sum = sums[r * width + v];
      if (residual_is_first) sum += $Residual(to, pixel + r, ChannelOf(panel, v, width));
      sum = Clamp(sum, to->low, to->high);
      sums[r * width + v] = IS_SHORT ? $Function(sum, 0) : sum;
    }
  }
  if (!IS_SHORT) $Activate(sums, rows * width);
  NO_UNROLL for (int v = 0; v < width; ++v) {
    const int channel = ChannelOf(panel, v, width);
    NO_UNROLL for (int r = 0; r < rows; ++r) {
      Vec result = sums[r * width + v];
      if (to->residual_is_last) result += $Residual(to, pixel + r, channel);
      StoreUpTo(result, (Sink)to->output.data + (pixel + r) * to->output_pitch + channel, to->room);
    }
  }
}

INLINE void $FinishSlowly(const Vec* sums, const int height, const int width, int rows, long pixel,
                          Panel panel, const Destination* to) {
  Vec spilled[MOST_SUMS];
  $Spill(sums, height * width, spilled);
  $FinishSpilled(spilled, width, min(rows, height), pixel, panel, to);
}

INLINE void $AddResidual(Vec* sums, const int height, const int width, long pixel, Panel panel,
                         const Destination* to) {
  FOR_VECTORS(v, width) {
    FOR_ROWS(r, height) sums[r * width + v] += $Residual(to, pixel + r, ChannelOf(panel, v, width));
  }
}

INLINE void $Finish(Vec* sums, const int height, const int width, int rows, long pixel, Panel panel,
                    const Destination* to) {
  if (rows < height || (IS_SHORT && to->residual_is_last)) {
    $FinishSlowly(sums, height, width, rows, pixel, panel, to);
    return;
  }
  if (to->residual_channels > 0 && !to->residual_is_last)
    $AddResidual(sums, height, width, pixel, panel, to);
  // Min and max use the same execution ports as the products, so infinite bounds are skipped.
  if (to->has_low) FOR_SUMS(i, height * width) sums[i] = Max(sums[i], (Vec)(to->low));
  if (to->has_high) FOR_SUMS(i, height * width) sums[i] = Min(sums[i], (Vec)(to->high));
  if (IS_SHORT) {
    FOR_SUMS(i, height * width) sums[i] = $Function(sums[i], 0);
  } else {
    Vec spilled[MOST_SUMS];
    $Spill(sums, height * width, spilled);
    $Activate(spilled, height * width);
    FOR_SUMS(i, height * width) sums[i] = spilled[i];
    if (to->residual_is_last) $AddResidual(sums, height, width, pixel, panel, to);
  }
  Sink output = (Sink)to->output.data + pixel * to->output_pitch;
  if (IS_NARROW) {
    FOR_ROWS(r, height) StorePart(sums[r], output + r * to->output_pitch + panel.last, to->room);
    return;
  }
  FOR_ROWS(r, height) {
    HIDE(output);
    FOR_VECTORS(v, width) Store(sums[r * width + v], output + ChannelOf(panel, v, width));
    output += to->output_pitch;
  }
}
