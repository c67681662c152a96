#include "engine/tuning/tuning_cache.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace inferry {
namespace {

constexpr char kTuningName[] = "tuning";
constexpr char kVerdictName[] = "verdict";
constexpr int kMostCachePercent = 1000;
constexpr size_t kSettings = 5;

std::string Describe(const Model& model) {
  const auto [family, precision, storage, group_size] = model.kernels;
  std::string key =
      absl::StrCat(INFERRY_VERSION, " ", static_cast<int>(family), static_cast<int>(precision),
                   static_cast<int>(storage), " ", group_size);
  const Graph& graph = model.graph;
  for (const Node& node : graph.nodes) {
    absl::StrAppend(&key, "\n", node.op->name());
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids)
        absl::StrAppend(&key, " ", id, NameOf(graph.values[id].dtype),
                        ToString(graph.values[id].shape));
    }
  }
  return key;
}

std::string Key(const Device& device, const Model& model) {
  return absl::StrCat(device.info().compute_units, " ", Describe(model));
}

// The format is a line of numbers, then lines that each start with a keyword.
std::optional<Verdict> Parse(const std::optional<std::string>& text) {
  if (!text) return std::nullopt;
  const std::vector<absl::string_view> lines = absl::StrSplit(*text, '\n');
  std::vector<int> numbers;
  for (const absl::string_view word : absl::StrSplit(lines[0], ' ', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(word, &numbers.emplace_back())) return std::nullopt;
  }
  if (numbers.size() < kSettings || numbers[0] > kMostCachePercent) return std::nullopt;
  Verdict verdict = {{.choices = {numbers.begin() + kSettings, numbers.end()},
                      .cache_percent = numbers[0],
                      .family = static_cast<Family>(numbers[1]),
                      .storage = static_cast<StorageKind>(numbers[2]),
                      .work_group_size = numbers[3],
                      .is_plain = numbers[4] != 0}};
  for (absl::string_view line : lines) {
    verdict.has_passed |= line == "passed";
    verdict.has_timed_out |= line == "timed out";
    if (absl::ConsumePrefix(&line, "dropped ")) {
      verdict.tuning.dropped.emplace(line);
    } else if (absl::ConsumePrefix(&line, "note ")) {
      verdict.warnings.emplace_back(line);
    }
  }
  return verdict;
}

std::string Serialize(const Tuning& tuning) {
  std::string text =
      absl::StrCat(tuning.cache_percent, " ", static_cast<int>(tuning.family), " ",
                   static_cast<int>(tuning.storage), " ", tuning.work_group_size, " ",
                   tuning.is_plain ? 1 : 0, " ", absl::StrJoin(tuning.choices, " "), "\n");
  for (const std::string& key : tuning.dropped) absl::StrAppend(&text, "dropped ", key, "\n");
  return text;
}

}  // namespace

Tuning LoadTuning(Device& device, const Model& model) {
  return Parse(device.programs().Load(kTuningName, Key(device, model))).value_or(Verdict()).tuning;
}

absl::Status SaveTuning(Device& device, const Model& model, const Tuning& tuning) {
  return device.programs().Save(kTuningName, Key(device, model), Serialize(tuning));
}

std::string VerdictKey(Device& device, const Model& model, const Tuning& tuning,
                       absl::Span<const ProgramSource> programs) {
  std::string key = absl::StrCat(device.programs().build_limit().count(), " ", Serialize(tuning),
                                 Describe(model));
  for (const ProgramSource& program : programs) key += program.text;
  return key;
}

std::optional<Verdict> LoadVerdict(Device& device, const std::string& key) {
  return Parse(device.programs().Load(kVerdictName, key));
}

absl::Status SaveVerdict(Device& device, const std::string& key, const Verdict& verdict) {
  std::string text = Serialize(verdict.tuning);
  for (std::string warning : verdict.warnings) {
    std::ranges::replace(warning, '\n', ' ');
    absl::StrAppend(&text, "note ", warning, "\n");
  }
  if (verdict.has_passed) text += "passed\n";
  if (verdict.has_timed_out) text += "timed out\n";
  return device.programs().Save(kVerdictName, key, text);
}

}  // namespace inferry
