// The window of input pixels behind one pixel of a convolution's output. PLANAR input is [N,C,H,W].

typedef struct {
  int image, top, left;
} Origin;

// Pixels are counted across all items.
INLINE Origin OriginOf(const Geometry* g, int pixel) {
  Origin origin = {0, 0, pixel};
  if (POINTWISE && !PLANAR && !HAS_IMAGES) return origin;
  const uint row = (uint)pixel / g->out_width;
  origin.image = row / g->out_height;
  origin.top = row % g->out_height * g->stride_y - g->pad_top;
  origin.left = pixel % g->out_width * g->stride_x - g->pad_left;
  return origin;
}

INLINE bool IsInside(const Geometry* g, int y, int x) {
  return POINTWISE || ((uint)y < (uint)g->in_height && (uint)x < (uint)g->in_width);
}

INLINE Factor ReadPixel(SOURCE(input), const Geometry* g, Origin origin, int tap_y, int tap_x,
                        int channel, int room, int depth) {
  const int y = origin.top + tap_y * g->dilation_y, x = origin.left + tap_x * g->dilation_x;
  if (!IsInside(g, y, x)) return 0;
#if PLANAR
  const int plane = g->in_height * g->in_width;
  const int at = origin.image * depth * plane + y * g->in_width + x;
  float planes[4];
  UNROLL for (int n = 0; n < 4; ++n) {
    planes[n] = 0;
    if (n < room) planes[n] = ReadFloats(PASS(input), (Spot)(at + n * plane, 0), 1, TYPE_0).s0;
  }
  return (Factor)(planes[0], planes[1], planes[2], planes[3]);
#else
  return ReadFactor(PASS(input), SpotOf(input, origin.image * g->in_height + y, x, channel), room);
#endif
}
