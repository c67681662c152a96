#ifndef INFERRY_ENGINE_OPS_CUBIC_H_
#define INFERRY_ENGINE_OPS_CUBIC_H_

namespace inferry {

// The weight of a pixel at `distance` in cubic interpolation, whose slope at distance 1 is `a`.
inline double CubicWeight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_CUBIC_H_
