#include "clients/cli/remote/text_lines.h"

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "clients/cli/io/json.h"
#include "clients/cli/io/tensors.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/element_type.h"
#include "google/protobuf/stubs/common.h"
#include "server/base/text_file.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<Outcome> SendFile(const ModelCaller& model, const fs::path& path) {
  ASSIGN_OR_RETURN(const FileBytes file, FileBytes::Read(path));
  ASSIGN_OR_RETURN(const std::string text, NormalizeText(file.view()));
  if (text.empty()) return InvalidArgument("the file is empty");
  std::vector<std::vector<absl::string_view>> lists(model.text_inputs());
  // A blank line keeps its row, so that rows and lines match.
  for (const absl::string_view line : absl::StrSplit(absl::StripSuffix(text, "\n"), '\n')) {
    const size_t number = lists[0].size() + 1;
    if (!google::protobuf::internal::IsStructurallyValidUTF8(line.data(),
                                                             static_cast<int>(line.size())) ||
        line.find('\0') != line.npos)
      return InvalidArgument("line ", number, " is not UTF-8 text; save the file as UTF-8");
    const size_t tab = lists.size() == 2 ? line.find('\t') : line.npos;
    if (lists.size() == 2 && tab == line.npos)
      return InvalidArgument("line ", number, " has no tab between a query and a text");
    lists[0].push_back(line.substr(0, tab));
    if (lists.size() == 2) lists[1].push_back(line.substr(tab + 1));
  }
  return model.InferTexts(lists);
}

void PrintRows(const Tensor& values) {
  constexpr int64_t kShown = 8;
  const int64_t width = values.shape()[1];
  for (int64_t row = 0; row < values.shape()[0]; ++row) {
    for (const float value : values.values<float>().subspan(row * width, std::min(width, kShown)))
      std::cout << absl::StrFormat("% .4f ", value);
    std::cout << (width > kShown ? "...\n" : "\n");
  }
}

}  // namespace

absl::Status SendLines(const ModelCaller& model, const WorkOptions& options, bool json) {
  if (options.inputs.empty() || options.resume || !options.drawing.empty())
    return InvalidArgument(
        "a text model takes files of lines, without --random, --resume or --draw");
  std::set<std::string> names;
  for (const fs::path path : options.inputs) {
    if (!names.insert(path.filename()).second && !options.output_directory.empty())
      return InvalidArgument("two inputs are named ", Quoted(path.filename().string()),
                             "; rename one");
  }
  Json report = Json::array();
  for (const fs::path path : options.inputs) {
    ASSIGN_OR_RETURN(const Outcome outcome,
                     Annotate(SendFile(model, path), Printable(path.string())));
    const auto& [name, values] = outcome.outputs.at(0);
    const auto cut = std::ranges::count(outcome.outputs.at(2).tensor.values<uint8_t>(), 1);
    const int64_t lines = values.shape()[0];
    Json& entry = report.emplace_back(
        Json{{"file", Printable(path.string())}, {"lines", lines}, {"truncated", cut}});
    if (!options.output_directory.empty()) {
      RETURN_IF_ERROR(WriteNpyFile(options.output_directory, path.filename(), values));
    } else if (json) {
      const auto width = values.shape()[1];
      for (const float* row = values.values<float>().data(); row != values.values<float>().end();
           row += width)
        entry[name].push_back(std::vector(row, row + width));
    } else {
      PrintRows(values);
    }
    if (!json)
      std::cout << Printable(path.string()) << ": " << name << " " << ToString(values.shape())
                << (cut > 0 ? absl::StrCat(", ", cut, " cut to the model's length") : "") << "\n";
  }
  if (json) PrintJson(report);
  return absl::OkStatus();
}

}  // namespace inferry
