// inferry: the command line.

#include <cstdlib>
#include <exception>
#include <functional>
#include <iostream>

#include "CLI/CLI.hpp"
#include "clients/cli/flags.h"
#include "clients/cli/io/commands.h"
#include "clients/cli/local/local.h"
#include "server/service/heap_trimmer.h"
#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

int Main(int argc, char** argv) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("inferry"));
  spdlog::set_pattern("inferry: %v");
  CLI::App app("Runs and checks models on this machine, and calls a running inferryd.", "inferry");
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
      ->check(Between(0.001, 1e6))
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
  AddVerifyOptions(
      add_command("verify", "Check a device against the reference, or run a test bench",
                  [&] { return Verify(verify, json); }),
      verify);

  InferOptions infer;
  AddInferOptions(add_command("infer", "Send a file or whole folders to a daemon",
                              [&] { return Infer(infer, json); }),
                  infer);

  RunOptions run;
  AddRunOptions(add_command("run", "Run a model on a file or whole folders, with no daemon",
                            [&] { return RunHere(run, json); }),
                run);

  PullOptions pull;
  CLI::App& pull_command =
      add_command("pull", "Download a text model from Hugging Face, and print its folder",
                  [&] { return Pull(pull, json); });
  pull_command.add_option("OWNER/NAME", pull.repository, "The model's name on the hub")->required();
  pull_command.add_option("--revision", pull.revision, "A branch, a tag or a commit (main)");
  pull_command.add_option("--out", pull.folder,
                          "Put the model's folder in this one (~/.local/share/inferry/OWNER)");

  StatusOptions watch;
  CLI::App& status_command =
      add_command("status", "Show a daemon's models, queues, devices and timings",
                  [&] { return ShowStatus(watch, json); });
  status_command.add_flag("--watch", watch.watch, "Show them again every second");
  AddConnectionOptions(status_command, watch.connection);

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
  inferry::TuneHeapForRequests();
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
