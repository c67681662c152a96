#include "clients/cli/local/report_tables.h"

#include <cstdint>
#include <initializer_list>
#include <iostream>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace inferry {
namespace {

void PrintRow(std::initializer_list<std::string> cells) {
  for (const std::string& cell : cells)
    std::cout << "| " << absl::StrReplaceAll(cell, {{"|", "\\|"}}) << " ";
  std::cout << "|\n";
}

void PrintHeader(std::initializer_list<std::string> cells) {
  std::cout << "\n";
  PrintRow(cells);
  for (size_t i = 0; i < cells.size(); ++i) std::cout << "|---";
  std::cout << "|\n";
}

std::string YesOrNo(const Json& flag) { return flag.get<bool>() ? "yes" : "no"; }

std::string Size(const Json& number) {
  const auto bytes = number.get<uint64_t>();
  if (bytes == 0) return "none";
  if (bytes >= 1 << 20) return absl::StrCat(bytes >> 20, " MiB");
  return bytes >= 1 << 10 ? absl::StrCat(bytes >> 10, " KiB") : absl::StrCat(bytes, " bytes");
}

std::string Number(const Json& object, const char* key, int digits) {
  return object.contains(key) ? absl::StrFormat("%.*f", digits, object[key].get<double>()) : "";
}

std::string Failure(const Json& part) { return "FAILED: " + part["failure"].get<std::string>(); }

void PrintLimits(const Json& device) {
  const Json& limits = device["limits"];
  PrintHeader({"Property", "Value"});
  PrintRow({"Driver", device["driver"]});
  PrintRow({"Type", absl::StrCat(device["type"].get<std::string>(), ", ",
                                 device["compute_units"].dump(), " compute units")});
  const std::string remark = device["remark"];
  PrintRow({"Used by default",
            YesOrNo(device["used_by_default"]) + (remark.empty() ? "" : "; it " + remark)});
  PrintRow(
      {"Memory", Size(device["memory_bytes"]) +
                     (device["shares_host_memory"].get<bool>() ? ", shared with the host" : "")});
  PrintRow({"Largest allocation", Size(limits["allocation_bytes"])});
  PrintRow({"Largest work-group", limits["work_group_size"].dump()});
  PrintRow({"Local memory", Size(limits["local_memory_bytes"])});
  PrintRow({"Largest image", limits["image_width"] == 0
                                 ? "none"
                                 : absl::StrCat(limits["image_width"].dump(), " x ",
                                                limits["image_height"].dump())});
  PrintRow({"64-bit integers", YesOrNo(limits["int64"])});
  PrintRow({"Half arithmetic", YesOrNo(limits["half_arithmetic"])});
  if (limits.contains("event_times")) PrintRow({"Event times", YesOrNo(limits["event_times"])});
  const Json& copies = device["copies"];
  PrintRow(
      {"Copies", copies.contains("failure")
                     ? Failure(copies)
                     : absl::StrCat("H2D ", Number(copies, "h2d_gb_per_second", 1), " GB/s, D2H ",
                                    Number(copies, "d2h_gb_per_second", 1), " GB/s, ",
                                    copies["pinned"].get<bool>() ? "" : "not ", "pinned")});
}

void PrintChecks(const Json& checks) {
  PrintHeader({"Kernels", "Layer", "Check", "Error", "ms an item", "GFLOP/s"});
  for (const Json& check : checks) {
    if (check.contains("failure")) PrintRow({check["name"], "all", Failure(check), "", "", ""});
    for (const Json& layer : check["layers"]) {
      PrintRow({check["name"], layer["name"], layer["ok"].get<bool>() ? "ok" : "WRONG",
                absl::StrFormat("%.1g", layer["error"].get<double>()),
                Number(layer, "median_ms", 3), Number(layer, "gflops", 1)});
    }
  }
  std::cout << "\n";
  for (const Json& check : checks) {
    const std::string name = check["name"];
    if (check.contains("kernels"))
      std::cout << "- " << name << ": timed with " << check["kernels"].get<std::string>() << "\n";
    for (const Json& warning : check["notes"])
      std::cout << "- " << name << ": " << warning.get<std::string>() << "\n";
  }
}

}  // namespace

void PrintReportHeading(const Json& report) {
  std::cout << "## Inferry " << report["version"].get<std::string>() << " on "
            << report["system"].get<std::string>() << "\n";
  if (report["failed_drivers"].empty()) return;
  PrintHeader({"Drivers that FAILED to list their devices"});
  for (const Json& fault : report["failed_drivers"]) PrintRow({fault});
}

void PrintDeviceTables(const Json& device) {
  std::cout << "\n### Device " << device["number"] << ": " << device["name"].get<std::string>()
            << "\n";
  PrintLimits(device);
  PrintChecks(device["checks"]);
  std::cout.flush();
}

}  // namespace inferry
