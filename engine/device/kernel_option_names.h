#ifndef INFERRY_ENGINE_DEVICE_KERNEL_OPTION_NAMES_H_
#define INFERRY_ENGINE_DEVICE_KERNEL_OPTION_NAMES_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "engine/device/kernel_options.h"

namespace inferry {

// Each sets `value` from its name as users write it, such as "fp16". The error lists the names.
absl::Status SetByName(absl::string_view name, Family& value);
absl::Status SetByName(absl::string_view name, Precision& value);
absl::Status SetByName(absl::string_view name, StorageKind& value);

const char* NameOf(Precision precision);

}  // namespace inferry

#endif  // INFERRY_ENGINE_DEVICE_KERNEL_OPTION_NAMES_H_
