#include "clients/cli/flags.h"

#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "engine/device/kernel_option_names.h"
#include "scheduler/api/clock.h"

namespace inferry {
namespace {

template <typename Enum>
void AddChoice(CLI::App& command, const char* flag, Enum& value, const char* help) {
  command.add_option_function<std::string>(
      flag,
      [&value](const std::string& name) {
        if (const absl::Status status = SetByName(name, value); !status.ok())
          throw CLI::ValidationError(std::string(status.message()));
      },
      help);
}

void AddKernelOptions(CLI::App& command, KernelOptions& options) {
  AddMemoryOptions(command, options);
  AddChoice(command, "--family", options.family,
            "Kernels: auto, wide for CPUs or grid for GPUs (auto)");
  command.add_option("--work-group-size", options.work_group_size,
                     "Work-items in a group of grid kernels (by the device)");
  command.parse_complete_callback([&options] {
    if (const absl::Status status = CheckKernelOptions(options); !status.ok())
      throw CLI::ValidationError(std::string(status.message()));
  });
}

void AddWorkerOptions(CLI::App& command, LocalOptions& options) {
  AddKernelOptions(command, options.kernels);
  command
      .add_option("--build-limit", options.build_limit_seconds,
                  "Seconds that the driver may take to build one kernel (120)")
      ->check(Between(0.1, 86400.0));
  command.add_option("--cache-dir", options.cache_directory,
                     "Folder for compiled kernels (~/.cache/inferry)");
  command.add_option("--transfer", options.transfer, "How tensors reach the device (auto)")
      ->check(CLI::IsMember({"auto", "map", "copy"}));
}

// A fixed-point format is simulated, and so is fp16 unless a flag asks for a device's kernels.
void ChoosePrecision(const CLI::App& command, const std::string& text, VerifyOptions& options) {
  if (text == "int8") options.local.kernels.precision = Precision::kInt8;
  if (text == "fp32" || text == "int8") return;
  const absl::StatusOr<NumberFormat> format = NumberFormat::Parse(text);
  if (!format.ok()) throw CLI::ValidationError(std::string(format.status().message()));
  for (const char* flag :
       {"--device", "--family", "--storage", "--work-group-size", "--transfer"}) {
    if (command.count(flag) == 0) continue;
    if (format->is_fixed())
      throw CLI::ValidationError(flag, "a fixed-point format is simulated, with no device");
    options.local.kernels.precision = Precision::kFp16;
    return;
  }
  options.simulated = *format;
}

void AddWorkOptions(CLI::App& command, WorkOptions& options) {
  CLI::Option* inputs = command.add_option(
      "INPUT", options.inputs,
      "Folders, photos, .npy or .npz files, or files of lines for a text model; or for each of "
      "several inputs a .npy file or NAME=FILE");
  CLI::Option* random =
      command.add_flag("--random", options.random, "Send made-up inputs")->excludes(inputs);
  AddShapeOption(command, options.shapes)->needs(random);
  CLI::Option* out =
      command
          .add_option("--out", options.output_directory,
                      "Write the results to this folder, under the inputs' names")
          ->check([](const std::string& text) { return text.empty() ? "name a folder" : ""; });
  command.add_flag("--resume", options.resume, "Skip the inputs whose results are there")
      ->needs(out)
      ->needs(inputs);
  command.add_flag("--raw", options.raw, "For photos, give the model's tensors, not its findings");
  command
      .add_option("--draw", options.drawing,
                  "Write the photo with its findings to this PNG or JPEG file")
      ->excludes(random);
  command
      .add_option("--min-confidence", options.min_confidence,
                  "Leave out a photo's findings under this (by the model)")
      ->check(Between(0, 1));
  command
      .add_option("--max-results", options.max_results,
                  "The most findings in a photo (by the model)")
      ->check(CLI::Range(1, 10000));
}

}  // namespace

CLI::Option* AddShapeOption(CLI::App& command, std::vector<std::string>& shapes) {
  const auto check = [](const std::string& text) -> std::string {
    return text.find_first_not_of("0123456789, ") == std::string::npos
               ? ""
               : "write sizes with commas, such as 1,300,300,3";
  };
  return command
      .add_option("--shape", shapes,
                  "An input's shape, such as 1,300,300,3; repeat it for each input")
      ->allow_extra_args(false)
      ->check(check);
}

CLI::Validator Between(double low, double high) {
  const auto check = [=](const std::string& text) {
    double value = NAN;
    return absl::SimpleAtod(text, &value) && value >= low && value <= high
               ? ""
               : absl::StrCat("use a number from ", low, " to ", high);
  };
  return {check, ""};
}

void AddMemoryOptions(CLI::App& command, KernelOptions& options) {
  AddChoice(command, "--precision", options.precision,
            "fp32, fp16 to store halves, or int8 to quantize dense layers (fp32)");
  AddChoice(command, "--storage", options.storage,
            "Where activations lie: auto, buffer or image (auto)");
}

void AddLocalOptions(CLI::App& command, LocalOptions& options) {
  command.add_option("--device", options.device,
                     "A number from `inferry devices`, or part of a name (the first in use)");
  AddWorkerOptions(command, options);
}

void AddVerifyOptions(CLI::App& command, VerifyOptions& options) {
  command.add_option("MODEL", options.model, "A model file")->required();
  CLI::Option* inputs =
      command
          .add_option("--input", options.inputs,
                      "A .npy, .npz or text file in place of noise; or one for each input")
          ->allow_extra_args(false);
  command
      .add_option("--expect", options.expected,
                  "Such a file of the outputs that should come; or one for each output")
      ->allow_extra_args(false)
      ->needs(inputs);
  command.add_option("--rtol", options.rtol, "Relative tolerance (1e-4 in fp32, else 1e-2)")
      ->check(Between(0, 1e30));
  command.add_option("--atol", options.atol, "Absolute tolerance (1e-4 in fp32, else 1e-2)")
      ->check(Between(0, 1e30));
  command
      .add_flag("--channels-last", options.channels_last,
                "The input files have the model's axis 1 at the end")
      ->needs(inputs);
  command.add_option("--dump", options.dump_directory,
                     "Write the first item's tensors to this folder, as .npy");
  AddShapeOption(command, options.shapes);
  AddLocalOptions(command, options.local);
  command.remove_option(command.get_option("--precision"));
  command.add_option_function<std::string>(
      "--precision", [&](const std::string& text) { ChoosePrecision(command, text, options); },
      "Simulate fp16 or such as 'fixed<16,6>'; int8, or fp16 with --device, runs kernels (fp32)");
}

void AddConnectionOptions(CLI::App& command, ConnectionOptions& options) {
  client::Options& client = options.client;
  command.add_option("--url", client.url, "The daemon's gRPC address (127.0.0.1:8001)");
  command.add_option("--token-file", options.token_file,
                     "Send this file's first token ($INFERRY_TOKEN)");
  command.add_flag("--tls", client.tls, "Use TLS, with the system's authorities");
  command.add_option("--tls-ca", client.ca_file, "Use TLS, with the authorities in this PEM file");
  command.add_option("--tls-cert", client.certificate_file, "This client's certificate, in PEM");
  command.add_option("--tls-key", client.key_file, "Its key, in PEM");
}

void AddInferOptions(CLI::App& command, InferOptions& options) {
  command.add_option("MODEL_NAME", options.model, "The name that the model is served under")
      ->required();
  AddWorkOptions(command, options.work);
  AddConnectionOptions(command, options.connection);
  command
      .add_option("--wait", options.wait_seconds,
                  "Seconds to wait for the daemon and the model to come up (0)")
      ->check(Between(0, 1e6));
  command
      .add_option_function<double>(
          "--timeout",
          [&](double seconds) { options.connection.client.timeout = FromSeconds(seconds); },
          "Seconds to wait for each answer (300)")
      ->check(Between(0.001, 1e6));
}

void AddRunOptions(CLI::App& command, RunOptions& options) {
  command.add_option("MODEL", options.model, "A model's file or folder")->required();
  AddWorkOptions(command, options.work);
  command.add_option("--labels", options.labels, "A file of class names (by the model)");
  command
      .add_option("--devices,--device", options.devices,
                  "Numbers from `inferry devices`, or parts of names (each piece of hardware once)")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--split-cpu", options.split_cpu, "Make this many devices of the CPU (1)")
      ->check(CLI::PositiveNumber);
  command.add_option("--batch-size", options.batch_size, "The most items in a batch (8; 32 texts)")
      ->check(CLI::Range(1, 65536));
  command
      .add_option("--padding", options.padding,
                  "How inputs of different sizes share a batch (exact)")
      ->check(CLI::IsMember({"exact", "zeros", "off"}));
  command
      .add_option("--pad-multiple", options.pad_multiple,
                  "Pad each dynamic axis to a multiple of this (1)")
      ->check(CLI::PositiveNumber);
  command
      .add_option("--pooling", options.pooling,
                  "How a text model's tokens become one vector (by its folder)")
      ->check(CLI::IsMember({"auto", "mean", "cls", "max", "lasttoken"}));
  AddWorkerOptions(command, options.local);
}

}  // namespace inferry
