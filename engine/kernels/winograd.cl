// Winograd's transforms. A patch of SIDE by SIDE outputs takes (SIDE + 2)^2 products for each pair
// of channels, instead of 9 SIDE^2. Along an axis, polynomials are evaluated at 0, 1, -1 and
// infinity for a SIDE of 2, and at 0, P, -P, Q, -Q and infinity for 4.

#define POINTS (SIDE + 2)

INLINE void $TransformInputs(const Vec d[POINTS], Vec r[POINTS]) {
#if SIDE == 2
  r[0] = d[2] - d[0], r[1] = d[2] + d[1], r[2] = d[2] - d[1], r[3] = d[3] - d[1];
#else
  const Vec even_p = d[4] - Q * Q * d[2], odd_p = d[3] - Q * Q * d[1];
  const Vec even_q = d[4] - P * P * d[2], odd_q = d[3] - P * P * d[1];
  r[0] = P * P * Q * Q * d[0] + (even_p - P * P * d[2]);
  r[1] = even_p + P * odd_p, r[2] = even_p - P * odd_p;
  r[3] = even_q + Q * odd_q, r[4] = even_q - Q * odd_q;
  r[5] = (d[5] - P * P * d[3]) - Q * Q * odd_q;
#endif
}

INLINE void $TransformSums(const Vec m[POINTS], Vec y[SIDE]) {
  const Vec sum_p = m[1] + m[2], difference_p = m[1] - m[2];
#if SIDE == 2
  y[0] = m[0] + sum_p, y[1] = difference_p + m[3];
#else
  const Vec sum_q = m[3] + m[4], difference_q = m[3] - m[4];
  y[0] = m[0] + sum_p + sum_q;
  y[1] = P * difference_p + Q * difference_q;
  y[2] = P * P * sum_p + Q * Q * sum_q;
  y[3] = P * P * P * difference_p + (Q * Q * Q * difference_q + m[5]);
#endif
}

typedef struct {
  int image, y, x;
} $Corner;

INLINE $Corner $CornerOf(global const Geometry* g, int patch) {
  const int across = (g->out_width + SIDE - 1) / SIDE, down = (g->out_height + SIDE - 1) / SIDE;
  const $Corner corner = {patch / across / down, patch / across % down * SIDE,
                          patch % across * SIDE};
  return corner;
}
