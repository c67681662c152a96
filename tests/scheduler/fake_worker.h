#ifndef INFERRY_TESTS_SCHEDULER_FAKE_WORKER_H_
#define INFERRY_TESTS_SCHEDULER_FAKE_WORKER_H_

namespace inferry {

// The fake worker's models double one float an item. These inputs make it misbehave instead.
inline constexpr float kCrashInput = -1;
inline constexpr float kHangInput = -2;
inline constexpr float kWrongShapeInput = -3;
inline constexpr float kDeviceErrorInput = -4;
inline constexpr float kFitsOnlyAloneInput = -5;

// A model file with this text crashes the worker that loads it.
inline constexpr char kCrashingModel[] = "crash";

}  // namespace inferry

#endif  // INFERRY_TESTS_SCHEDULER_FAKE_WORKER_H_
