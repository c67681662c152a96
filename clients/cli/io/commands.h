#ifndef INFERRY_CLIENTS_CLI_IO_COMMANDS_H_
#define INFERRY_CLIENTS_CLI_IO_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "clients/cpp/inferry/client.h"
#include "engine/device/device_info.h"
#include "engine/device/kernel_options.h"
#include "engine/simulation/number_format.h"

namespace inferry {

// Each command prints to standard output, as text for people or as one JSON value.

struct LocalOptions {
  std::string device;  // A number or part of a name. Empty means the first default device.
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
  std::vector<std::string> expected;
  std::optional<double> rtol;
  std::optional<double> atol;
  bool channels_last = false;
  std::optional<NumberFormat> simulated;  // Simulated on the host, with no device.
  LocalOptions local;
  std::string dump_directory;
};
absl::Status Verify(const VerifyOptions& options, bool json);

struct ConnectionOptions {
  client::Options client;
  std::string token_file;
};

struct StatusOptions {
  ConnectionOptions connection;
  bool watch = false;
};
absl::Status ShowStatus(const StatusOptions& options, bool json);

// What infer and run send, and what they do with the answers.
struct WorkOptions {
  std::vector<std::string> inputs;
  std::vector<std::string> shapes;
  bool random = false;
  std::string output_directory;
  bool resume = false;
  bool raw = false;
  std::string drawing;
  std::optional<double> min_confidence;
  std::optional<int> max_results;
};

struct InferOptions {
  std::string model;
  WorkOptions work;
  ConnectionOptions connection;
  double wait_seconds = 0;
};
absl::Status Infer(const InferOptions& options, bool json);

struct RunOptions {
  std::string model;
  std::string labels;
  WorkOptions work;
  LocalOptions local;  // Its `device` is unused.
  std::vector<std::string> devices;
  int split_cpu = 1;
  std::optional<int> batch_size;
  std::string padding = "exact";
  int pad_multiple = 1;
  std::string pooling = "auto";
};
absl::Status RunHere(const RunOptions& options, bool json);

struct PullOptions {
  std::string repository;  // OWNER/NAME
  std::string revision = "main";
  std::string folder;  // That gets a subfolder NAME.
};
absl::Status Pull(const PullOptions& options, bool json);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_IO_COMMANDS_H_
