#include <unistd.h>

#include <chrono>
#include <iostream>
#include <string>
#include <thread>

#include "absl/strings/str_format.h"
#include "clients/cli/io/commands.h"
#include "clients/cli/io/json.h"
#include "clients/cli/io/table.h"
#include "clients/cli/remote/connection.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "scheduler/api/clock.h"

namespace inferry {
namespace {

std::string Cell(const Json& object, const char* key) {
  const Json value = object.value(key, Json(0));
  return value.is_string() ? Printable(value.get<std::string>()) : value.dump();
}

std::string ModelTable(const Json& report) {
  Table table("llrrrll", {"model", "version", "queued", "requests", "failed", "state", ""});
  for (const Json& model : report.at("models")) {
    table.Add({Cell(model, "name"), Cell(model, "version"), Cell(model, "queue_items"),
               Cell(model, "requests"), Cell(model, "failures"), Cell(model, "state"),
               Cell(model, "reason")});
  }
  return table.ToString();
}

// The device's entry in `earlier`, or an empty object if the daemon has restarted since.
Json Before(const Json& device, const Json& earlier) {
  for (const Json& then : earlier.value("devices", Json::array())) {
    if (then.at("label") == device.at("label") &&
        then.value("batches", 0.0) <= device.value("batches", 0.0))
      return then;
  }
  return Json::object();
}

// With an `earlier` report, rates and means cover the `seconds` since then.
std::string DeviceTable(const Json& report, const Json& earlier, double seconds) {
  Table table("llrrrrrrl",
              {"device", "state", "restarts", "MiB", earlier.empty() ? "batches" : "batches/s",
               "h2d ms", "compute ms", "d2h ms", "name"});
  for (const Json& device : report.at("devices")) {
    const Json then = Before(device, earlier);
    const auto growth = [&](const char* key) {
      return device.value(key, 0.0) - then.value(key, 0.0);
    };
    const double batches = growth("batches");
    const auto mean = [&](const char* key) {
      return batches > 0 ? absl::StrFormat("%.3f", growth(key) / batches * 1e3) : "-";
    };
    table.Add(
        {Cell(device, "label"), device.value("up", false) ? "up" : "down", Cell(device, "restarts"),
         absl::StrFormat("%.0f", device.value("memory_bytes", 0.0) / (1 << 20)),
         earlier.empty() ? Cell(device, "batches") : absl::StrFormat("%.1f", batches / seconds),
         mean("h2d_seconds"), mean("compute_seconds"), mean("d2h_seconds"), Cell(device, "name")});
  }
  return table.ToString();
}

std::string Describe(const Json& report, const Json& earlier = Json::object(), double seconds = 0) {
  return absl::StrCat("inferryd ", Cell(report, "version"),
                      report.at("ready") == true ? " is ready" : " is not ready", "\n\n",
                      ModelTable(report), "\n", DeviceTable(report, earlier, seconds));
}

// Survives daemon restarts, and ends when standard output is closed.
absl::Status Watch(const client::Client& client, bool json) {
  constexpr std::chrono::seconds kInterval(1);
  const char* new_page = json ? "" : isatty(STDOUT_FILENO) != 0 ? "\033[H\033[J" : "\n";
  Json earlier = Json::object();
  TimePoint then;
  while (std::cout) {
    const absl::StatusOr<Json> report = FetchStatus(client);
    const TimePoint now = Clock::now();
    if (!report.ok() && !absl::IsUnavailable(report.status()) &&
        !absl::IsDeadlineExceeded(report.status()))
      return report.status();
    const std::string trouble(report.status().message());
    std::cout << new_page;
    if (json) {
      std::cout << report.value_or(Json{{"error", trouble}}).dump() << "\n";
    } else {
      std::cout << (report.ok() ? Describe(*report, earlier, Seconds(now - then)) : trouble + "\n");
    }
    std::cout.flush();
    earlier = report.value_or(Json::object());
    then = now;
    std::this_thread::sleep_for(kInterval);
  }
  return absl::DataLossError("cannot write to standard output");
}

}  // namespace

absl::Status ShowStatus(const StatusOptions& options, bool json) {
  ASSIGN_OR_RETURN(const client::Client client, Connect(options.connection));
  if (options.watch) return Watch(client, json);
  ASSIGN_OR_RETURN(const Json report, FetchStatus(client));
  if (json) {
    PrintJson(report);
  } else {
    std::cout << Describe(report);
  }
  return absl::OkStatus();
}

}  // namespace inferry
