#ifndef INFERRY_CLIENTS_CLI_LOCAL_VERIFY_CHECKS_H_
#define INFERRY_CLIENTS_CLI_LOCAL_VERIFY_CHECKS_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "clients/cli/io/commands.h"
#include "clients/cli/local/verify/bench_files.h"
#include "engine/session/model.h"
#include "engine/simulation/number_format.h"

namespace inferry {

// The three things that `verify` can do with a model's inputs. Each prints its report.

// Each layer on a device, against its reference.
absl::Status CheckLayers(const Model& model, absl::Span<const Item> inputs,
                         const VerifyOptions& options, bool json);
// A device's outputs, against the expected ones.
absl::Status CheckOutputs(const Model& model, absl::Span<const Item> inputs,
                          const VerifyOptions& options, bool json);
// The outputs in a simulated format, against the expected ones or else those in FP32.
absl::Status CheckFormat(const Model& model, const NumberFormat& format,
                         absl::Span<const Item> inputs, const VerifyOptions& options, bool json);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_LOCAL_VERIFY_CHECKS_H_
