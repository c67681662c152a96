// inferry: the command line.

#include <cstdlib>
#include <exception>
#include <functional>
#include <iostream>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "clients/cli/commands.h"
#include "clients/cli/local.h"
#include "engine/core/kernel_option_names.h"
#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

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

void AddMemoryOptions(CLI::App& command, KernelOptions& options) {
  AddChoice(command, "--precision", options.precision,
            "How weights and activations are stored: fp32 or fp16 (fp32)");
  AddChoice(command, "--storage", options.storage,
            "Where activations lie: auto, buffer or image (auto)");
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

void AddLocalOptions(CLI::App& command, LocalOptions& options) {
  AddKernelOptions(command, options.kernels);
  command
      .add_option("--build-limit", options.build_limit_seconds,
                  "Seconds that the driver may take to build one kernel (120)")
      ->check(CLI::Range(0.1, 86400.0));
  command.add_option("--device", options.device,
                     "A number from `inferry devices`, or part of a name (the first in use)");
  command.add_option("--cache-dir", options.cache_directory,
                     "Folder for compiled kernels (~/.cache/inferry)");
  command.add_option("--transfer", options.transfer, "How tensors reach the device (auto)")
      ->check(CLI::IsMember({"auto", "map", "copy"}));
}

int Main(int argc, char** argv) {
  spdlog::set_default_logger(spdlog::stderr_logger_st("inferry"));
  spdlog::set_pattern("inferry: %v");
  CLI::App app("Looks at models and devices on this machine, and calls a running inferryd.",
               "inferry");
  app.set_version_flag("--version", "inferry " INFERRY_VERSION);
  app.require_subcommand(1);
  app.failure_message(CLI::FailureMessage::help);

  bool json = false;
  absl::Status status;
  const auto add_command = [&](const char* name, const char* help,
                               const std::function<absl::Status()>& run) -> CLI::App& {
    CLI::App* command =
        app.add_subcommand(name, help)->callback([&status, run] { status = run(); });
    command->add_flag("--json", json, "Print JSON");
    return *command;
  };

  bool wants_report = false;
  ReportOptions report;
  CLI::App& devices_command = add_command("devices", "List the OpenCL devices", [&] {
    return wants_report ? ReportDevices(report, json) : Devices(json);
  });
  CLI::Option* report_flag = devices_command.add_flag(
      "--report", wants_report, "Check and time each device, and print tables for a bug report");
  devices_command
      .add_option("--device", report.device, "Report on this one: a number, or part of a name")
      ->needs(report_flag);
  devices_command
      .add_option("--timeout", report.limit_seconds,
                  "Seconds that a device may take for each kind of kernels (600)")
      ->check(CLI::Range(0.001, 1e6))
      ->needs(report_flag);

  InspectOptions inspect;
  CLI::App& inspect_command =
      add_command("inspect", "Show a model's tensors, steps and memory; needs no device",
                  [&] { return Inspect(inspect, json); });
  inspect_command.add_option("MODEL", inspect.model, "A model file")->required();
  AddShapeOption(inspect_command, inspect.shapes);
  AddMemoryOptions(inspect_command, inspect.kernels);

  BenchOptions bench;
  CLI::App& bench_command =
      add_command("bench", "Time a model on one device", [&] { return Bench(bench, json); });
  bench_command.add_option("MODEL", bench.model, "A model file")->required();
  bench_command.add_option("--runs", bench.runs, "Timed runs (100)")->check(CLI::Range(1, 1000000));
  bench_command.add_option("--warm-up", bench.warm_up_runs, "Runs before those (10)")
      ->check(CLI::Range(0, 1000000));
  bench_command.add_flag("--layers", bench.layers, "Also time each launch on its own");
  AddShapeOption(bench_command, bench.shapes);
  AddLocalOptions(bench_command, bench.local);

  TuneOptions tune;
  CLI::App& tune_command = add_command(
      "tune", "Find a model's fastest kernels on one device, and keep them in the cache",
      [&] { return Tune(tune, json); });
  tune_command.add_option("MODEL", tune.model, "A model file")->required();
  tune_command.add_option("--rounds", tune.rounds, "Timings of each alternative (30)")
      ->check(CLI::Range(1, 100000));
  AddShapeOption(tune_command, tune.shapes);
  AddLocalOptions(tune_command, tune.local);

  VerifyOptions verify;
  CLI::App& verify_command =
      add_command("verify", "Compare a device with the plain reference, layer by layer",
                  [&] { return Verify(verify, json); });
  verify_command.add_option("MODEL", verify.model, "A model file")->required();
  CLI::Option* files =
      verify_command
          .add_option("--input", verify.inputs,
                      "A .npy file of one item in place of noise; repeat it for each input")
          ->allow_extra_args(false);
  verify_command.add_option("--dump", verify.dump_directory,
                            "Write every tensor to this folder, as .npy");
  AddShapeOption(verify_command, verify.shapes)->excludes(files);
  AddLocalOptions(verify_command, verify.local);

  InferOptions infer;
  CLI::App& infer_command =
      add_command("infer", "Send one request to a daemon", [&] { return Infer(infer, json); });
  infer_command.add_option("MODEL_NAME", infer.model, "The name that the model is served under")
      ->required();
  CLI::Option* inputs = infer_command.add_option(
      "INPUT", infer.inputs, "A photo, or .npy files in the model's order, or NAME=FILE");
  CLI::Option* random =
      infer_command.add_flag("--random", infer.random, "Send made-up inputs")->excludes(inputs);
  AddShapeOption(infer_command, infer.shapes)->needs(random);
  infer_command.add_option("--url", infer.url, "The daemon's gRPC address (127.0.0.1:8001)");
  infer_command.add_option("--out", infer.output_directory,
                           "Write the outputs to this folder, as output_N.npy");
  infer_command
      .add_option("--draw", infer.drawing, "Write the photo with its findings to this PNG file")
      ->excludes(random);
  infer_command
      .add_option("--min-confidence", infer.photo_parameters["min_confidence"],
                  "Leave out a photo's findings under this (by the model)")
      ->type_name("FLOAT")
      ->check(CLI::Range(0.0, 1.0));
  infer_command
      .add_option("--max-results", infer.photo_parameters["max_results"],
                  "The most findings in a photo (by the model)")
      ->type_name("INT")
      ->check(CLI::Range(1, 10000));
  infer_command
      .add_option("--wait", infer.wait_seconds,
                  "Seconds to wait for the daemon and the model to come up (0)")
      ->check(CLI::Range(0.0, 1e6));
  infer_command
      .add_option("--timeout", infer.timeout_seconds, "Seconds to wait for the answer (300)")
      ->check(CLI::Range(0.001, 1e6));

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (status.ok() && !std::cout.flush())
    status = absl::DataLossError("cannot write to standard output");
  if (status.ok()) return 0;
  std::cerr << "inferry: " << status.message() << "\n";
  return 1;
}

}  // namespace
}  // namespace inferry

int main(int argc, char** argv) try {
  const int exit_status = inferry::Main(argc, argv);
  if (inferry::LocalDriverIsStuck()) {
    std::cout.flush();
    std::_Exit(exit_status);  // The driver's own destructors would wait for its build.
  }
  return exit_status;
} catch (const std::exception& error) {
  std::cerr << "inferry: " << error.what() << "\n";
  return 1;
}
