#ifndef INFERRY_SCHEDULER_API_CLOCK_H_
#define INFERRY_SCHEDULER_API_CLOCK_H_

#include <algorithm>
#include <chrono>

namespace inferry {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = std::chrono::nanoseconds;

inline constexpr TimePoint kNever = TimePoint::max();

inline double Seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

// Caps the result at a year, so that sums of estimates and limits cannot overflow.
inline Duration FromSeconds(double seconds) {
  constexpr double kYear = 365 * 86400.0;
  return std::chrono::round<Duration>(std::chrono::duration<double>(std::min(seconds, kYear)));
}

inline Duration Scaled(Duration duration, double factor) {
  return FromSeconds(Seconds(duration) * factor);
}

// Exponential backoff: 0 for no failures, then `first`, doubling up to `most`.
inline Duration BackOff(int failures, Duration most,
                        Duration first = std::chrono::milliseconds(100)) {
  Duration pause = failures > 0 ? first : Duration();
  for (int i = 1; i < failures && pause < most; ++i) pause *= 2;
  return std::min(pause, most);
}

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_API_CLOCK_H_
