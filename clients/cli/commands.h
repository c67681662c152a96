#ifndef INFERRY_CLIENTS_CLI_COMMANDS_H_
#define INFERRY_CLIENTS_CLI_COMMANDS_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "engine/core/device_info.h"
#include "engine/core/kernel_options.h"

namespace inferry {

// Each command prints to standard output, as text for people or as one JSON value.

struct LocalOptions {
  std::string device;  // A number or part of a name. Empty means the first that is used by default.
  std::string cache_directory;
  std::string transfer = "auto";
  double build_limit_seconds = kDefaultBuildLimit.count();
  KernelOptions kernels;
};

absl::Status Devices(bool json);

struct ReportOptions {
  std::string device;          // Empty means all.
  double limit_seconds = 600;  // For each family of kernels on each device.
};
absl::Status ReportDevices(const ReportOptions& options, bool json);

struct InspectOptions {
  std::string model;
  std::vector<std::string> shapes;
  KernelOptions kernels;
};
absl::Status Inspect(const InspectOptions& options, bool json);

struct BenchOptions {
  std::string model;
  std::vector<std::string> shapes;
  LocalOptions local;
  int runs = 100;
  int warm_up_runs = 10;
  bool layers = false;
};
absl::Status Bench(const BenchOptions& options, bool json);

struct TuneOptions {
  std::string model;
  std::vector<std::string> shapes;
  LocalOptions local;
  int rounds = 30;
};
absl::Status Tune(const TuneOptions& options, bool json);

struct VerifyOptions {
  std::string model;
  std::vector<std::string> shapes;
  std::vector<std::string> inputs;
  LocalOptions local;
  std::string dump_directory;
};
absl::Status Verify(const VerifyOptions& options, bool json);

struct InferOptions {
  std::string model;
  std::vector<std::string> inputs;
  std::vector<std::string> shapes;
  bool random = false;
  std::string url = "127.0.0.1:8001";
  std::string output_directory;
  std::string drawing;
  std::map<std::string, std::string> photo_parameters;
  double wait_seconds = 0;
  double timeout_seconds = 300;
};
absl::Status Infer(const InferOptions& options, bool json);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_COMMANDS_H_
