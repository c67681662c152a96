// From a tile of INT32 sums to 8-bit outputs, laid out as in epilogue.cl. `factors` has the
// FixedPoints' multipliers for each vector, and `stride` further on their shifts. IS_RECTIFIED
// selects RescalePositive.

INLINE Ints $Rescale(Ints sum, Ints multiplier, Ints shifts) {
  return IS_RECTIFIED ? RescalePositive(sum, multiplier, shifts) : Rescale(sum, multiplier, shifts);
}

INLINE void $Finish(Ints* sums, const int height, const int width, int rows, long pixel,
                    Panel panel, global const Ints* factors, const int stride,
                    const Destination* to) {
  // Rescaling needs the registers, so the sums are spilled.
  Ints spilled[MOST_SUMS];
  FOR_SUMS(i, height * width) spilled[i] = sums[i];
  NO_UNROLL for (int v = 0; v < width; ++v) {
    const Ints multiplier = factors[v], shifts = factors[stride + v];
    long at = pixel * to->output_pitch + ChannelOf(panel, v, width);
#define STEPS(r) $Rescale(spilled[(r)*width + v], multiplier, shifts)
    if (rows >= height && !IS_NARROW) {
      FOR_ROWS(pair, height / 2) {
        HIDE(at);
        StoreTwoSteps(STEPS(2 * pair), STEPS(2 * pair + 1), at, to);
        at += 2 * to->output_pitch;
      }
      if (height % 2 != 0) StoreSteps(STEPS(height - 1), at, LANES, to);
    } else {
      NO_UNROLL for (int r = 0; r < min(rows, height); ++r, at += to->output_pitch)
          StoreSteps(STEPS(r), at, to->room, to);
    }
  }
}
