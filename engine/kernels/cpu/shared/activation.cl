// The parts of epilogue.cl that do not depend on the width of a tile.

INLINE Vec $$Residual(const Destination* to, long pixel, int channel) {
  const int start = min(channel, to->residual_channels);
  return KeepLanes(Load(to->residual + pixel * to->residual_pitch + start),
                   to->residual_channels - start, 0);
}

INLINE Vec $$Function(Vec a, Vec divisor) { return FUNCTION; }

// For any tile, a few rows at a time. A long FUNCTION needs the registers, so it goes this way.
STEP $$FinishSpilled(const Vec* sums, int width, int rows, long pixel, Panel panel,
                     const Destination* destination) {
  enum { kCount = (ROWS + 2) / 3 == (ROWS + 3) / 4 ? 3 : 4 };
#define FOR_EACH(i) UNROLL for (int i = 0; i < kCount; ++i)
  const Destination to = *destination;
  // The last rows start early. Too few rows go one at a time, each in all places.
  const int apart = rows >= kCount, taken = apart ? kCount : 1;
  const long sums_step = apart * width, output_step = apart * to.output_pitch;
  NO_UNROLL for (int v = 0; v < width; ++v) {
    const int channel = ChannelOf(panel, v, width);
    NO_UNROLL for (int next = 0; next < rows; next += taken) {
      const long first = min(next, rows - taken);
      const Vec* from = sums + first * width + v;
      Sink output = (Sink)to.output.data + (pixel + first) * to.output_pitch + channel;
      Vec values[4], divisors[4];
      FOR_EACH(i) values[i] = from[i * sums_step];
#define ADD_RESIDUAL \
  FOR_EACH(i) values[i] += $$Residual(destination, pixel + first + i * apart, channel)
      if (to.residual_channels > 0 && !to.residual_is_last) ADD_RESIDUAL;
      if (to.has_low | to.has_high) FOR_EACH(i) values[i] = Clamp(values[i], to.low, to.high);
      if (HAS_DIVISOR) OnePlusExpsOfMinus(values, divisors, kCount);
      FOR_EACH(i) values[i] = $$Function(values[i], divisors[i]);
      if (to.residual_is_last) ADD_RESIDUAL;
      FOR_EACH(i) {
        HIDE(output);
        StoreUpTo(values[i], output, IS_NARROW ? to.room % LANES : LANES);
        output += output_step;
      }
    }
  }
#undef ADD_RESIDUAL
#undef FOR_EACH
}
