#ifndef INFERRY_TESTS_SCHEDULER_FAKE_WORKER_H_
#define INFERRY_TESTS_SCHEDULER_FAKE_WORKER_H_

namespace inferry {

// The fake worker's models double one float an item. These inputs make it misbehave instead.
inline constexpr float kCrashInput = -1;
inline constexpr float kHangInput = -2;
inline constexpr float kKillInput = -3;
inline constexpr float kDeviceErrorInput = -4;
inline constexpr float kFitsOnlyAloneInput = -5;
inline constexpr float kWrongShapeInput = -6;
inline constexpr float kPastTheSlotInput = -7;
inline constexpr float kGarbageInput = -8;
inline constexpr float kWrongIdInput = -9;
inline constexpr float kWildTimesInput = -10;
inline constexpr float kStrayFdsInput = -11;
inline constexpr float kSlowInput = -12;  // It takes as long as a slow model's sample is said to.

inline constexpr int kFakeModelBytes = 1 << 20;

// The texts of model files with a fault.
inline constexpr char kCrashingModel[] = "crash";   // In any worker that loads it.
inline constexpr char kFragileModel[] = "fragile";  // While the kFragile switch is on.
inline constexpr char kSlowModel[] = "slow";
inline constexpr char kUnsampledModel[] = "unsampled";
// Builds hang in so many workers for each device. Each adds a byte to the file kHungBuilds.
inline constexpr char kHangsTwiceModel[] = "hangs twice";
inline constexpr char kAlwaysHangsModel[] = "always hangs";
inline constexpr char kHangsWithNoWayOutModel[] = "hangs with no way out";
inline constexpr char kHungBuilds[] = ".hung";

// A switch is on while a file exists at the device's ICD path plus one of these.
inline constexpr char kUnplugged[] = ".unplugged";  // The device does not open.
inline constexpr char kFull[] = ".full";            // No model fits.
inline constexpr char kBroken[] = ".broken";        // Every batch gives a device error.
inline constexpr char kFragile[] = ".fragile";
inline constexpr char kOtherTensors[] = ".other";  // Serving workers report another signature.
inline constexpr char kKilledInMetadata[] =
    ".notes";  // The next to read notes, which turns it off.
// These hold a worker up for as long as they are on. It leaves a file, the same plus kReached.
inline constexpr char kHoldCompile[] = ".compile";
inline constexpr char kHoldLoad[] = ".load";
inline constexpr char kHoldBatch[] = ".batch";
inline constexpr char kHoldBackground[] = ".background";  // Holds up only the load.
inline constexpr char kReached[] = ".reached";

}  // namespace inferry

#endif  // INFERRY_TESTS_SCHEDULER_FAKE_WORKER_H_
