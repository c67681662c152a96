// Transcendental functions, which are inlined unlike the driver's.

// Results below 2^-126 become 0 and those above 2^127 infinite.
INLINE Vec Exp(Vec x) {
  const Vec bounded = Clamp(x, -87.3f, 88.3f);
  // Adding 1.5 * 2^23 rounds to an integer n, and leaves n + 127 in the low bits.
  const float shift = 0x1.8000fep23f;
  const Vec shifted = bounded * M_LOG2E_F + shift;
  const Vec n = shifted - shift;
  const Vec r = (bounded - n * 0x1.62e4p-1f) - n * 0x1.7f7d1cp-20f;
  Vec series = r * (1.0f / 5040) + 1.0f / 720;
  series = series * r + 1.0f / 120;
  series = series * r + 1.0f / 24;
  series = series * r + 1.0f / 6;
  series = series * r + 0.5f;
  series = (series * r + 1.0f) * r + 1.0f;
  const Vec result = series * JOIN(as_float, LANES)(JOIN(as_uint, LANES)(shifted) << 23);
  return x < bounded ? (Vec)(0) : x > bounded ? (Vec)(INFINITY) : result;
}

// Over the whole range of floats.
INLINE Vec WideExp(Vec x) {
  const Vec root = Exp(x * 0.5f);
  return root * root;
}

// 2^r to 1e-7 is 1 + r * (c1 + r * (c2 + ...)), for r from -1/2 to 1/2.
#define EXP2_C1 0.693147f
#define EXP2_C2 0.24022242f
#define EXP2_C3 0.055507336f
#define EXP2_C4 0.009671513f
#define EXP2_C5 0.0013264727f

// e^x for x up to 0, in fewer operations than Exp. It is exactly 0 from x = -87.7 down.
INLINE Vec ExpOfNegative(Vec x) {
  const float shift = 0x1.8000fep23f;
  const Vec bounded = Max(x, (Vec)(-88.0f)), shifted = bounded * M_LOG2E_F + shift;
  const Vec r = bounded * M_LOG2E_F + (shift - shifted);
  const Vec series =
      ((((r * EXP2_C5 + EXP2_C4) * r + EXP2_C3) * r + EXP2_C2) * r + EXP2_C1) * r + 1.0f;
  return series * JOIN(as_float, LANES)(JOIN(as_uint, LANES)(shifted) << 23);
}

// 1 + e^-x for up to four vectors, in fewer operations than Exp. It is infinite from x = -88.4
// down. Each operation depends on the one before, so the vectors are interleaved.
INLINE void OnePlusExpsOfMinus(const Vec* x, Vec* results, const int count) {
#define STEP_ALL(array, expression)      \
  UNROLL for (int i = 0; i < 4; ++i) {   \
    if (i >= count) continue;            \
    array[i] = expression;               \
    if (count > 1) KEEP_ORDER(array[i]); \
  }
  const float shift = 0x1.8000fep23f;
  Vec r[4], shifted[4], series[4];
  STEP_ALL(r, Clamp(x[i], -88.7f, 40))
  STEP_ALL(shifted, shift - r[i] * M_LOG2E_F)
  STEP_ALL(r, (shift - shifted[i]) - r[i] * M_LOG2E_F)
  STEP_ALL(series, r[i] * EXP2_C5 + EXP2_C4)
  STEP_ALL(series, series[i] * r[i] + EXP2_C3)
  STEP_ALL(series, series[i] * r[i] + EXP2_C2)
  STEP_ALL(series, series[i] * r[i] + EXP2_C1)
  STEP_ALL(series, series[i] * r[i] + 1.0f)
  STEP_ALL(results,
           series[i] * JOIN(as_float, LANES)(JOIN(as_uint, LANES)(shifted[i]) << 23) + 1.0f)
#undef STEP_ALL
}

INLINE Vec OnePlusExpOfMinus(Vec x) {
  Vec result;
  OnePlusExpsOfMinus(&x, &result, 1);
  return result;
}

INLINE Vec Magnitude(Vec x) { return JOIN(as_float, LANES)(JOIN(as_int, LANES)(x) & INT_MAX); }

// The chance that a standard normal variable exceeds |x|, to 1e-6. It is a minimax polynomial to
// the power of -16, so it needs no range reduction and reaches 0 by overflow.
INLINE Vec NormalTail(Vec x) {
  const Vec t = Magnitude(x);
  Vec p = (t * 6.21655772e-6f + 4.66722377e-5f) * t + 5.12702936e-5f;
  p = (((p * t + 0.00340929348f) * t + 0.0220837016f) * t + 0.0520739779f) * t + 1.04427385f;
  UNROLL for (int i = 0; i < 4; ++i) p *= p;
  return 1.0f / p;
}

INLINE Vec Gelu(Vec x) {
  const Vec tail = NormalTail(x);
  return x * (x > 0 ? 1.0f - tail : tail);
}

INLINE Vec Erf(Vec x) {
  const Vec s = x * x, far = 1.0f - 2.0f * NormalTail(x * M_SQRT2_F);
  Vec near = (s * -0.000563133101f + 0.00491753081f) * s - 0.0267112963f;
  near = ((near * s + 0.112801798f) * s - 0.37612325f) * s + 1.12837911f;
  return s < 1 ? x * near : x < 0 ? -far : far;
}
