#include "engine/base/json.h"

namespace inferry {

absl::StatusOr<nlohmann::json> ParseJson(absl::string_view text) {
  constexpr int kDeepest = 32;
  int depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      is_quoted = !is_quoted;
    } else if (!is_quoted) {
      depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
      if (depth > kDeepest)
        return InvalidArgument("the JSON is nested more than ", kDeepest, " deep");
    }
  }
  return ReadingJson([&]() -> absl::StatusOr<nlohmann::json> {
    return nlohmann::json::parse(text.begin(), text.end());
  });
}

}  // namespace inferry
