#include "server/base/text_file.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"

namespace inferry {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::Tokenizer;

class FirstError final : public google::protobuf::io::ErrorCollector {
 public:
  void AddError(int line, int column, const std::string& message) override {
    if (text_.empty()) text_ = absl::StrCat(line + 1, ":", column + 1, ": ", Printable(message));
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

size_t EditDistance(absl::string_view from, absl::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < to.size(); ++i) {
      const size_t replaced = diagonal + (absl::ascii_tolower(letter) == to[i] ? 0 : 1);
      diagonal = std::exchange(row[i + 1], std::min({replaced, row[i] + 1, row[i + 1] + 1}));
    }
  }
  return row.back();
}

std::string Suggestion(const std::string& key, const Descriptor& scope) {
  std::string nearest;
  size_t least = key.size() / 2 + 2;
  for (int i = 0; i < scope.field_count(); ++i) {
    const std::string& name = scope.field(i)->name();
    size_t distance = EditDistance(key, name);
    // Words are often left out or added, as in "max_batch" and "path_name".
    if (absl::StrContains("_" + name + "_", "_" + key + "_") || key.starts_with(name + "_"))
      distance = std::min<size_t>(distance, 3);
    if (distance >= least) continue;
    least = distance;
    nearest = name;
  }
  return nearest.empty() ? "" : absl::StrCat("; did you mean ", Quoted(nearest), "?");
}

// Searches nested messages for `key`. Returns its place, as in "model { photo { mean: ... } }".
std::optional<std::string> FindNested(const std::string& key, const Descriptor& scope) {
  if (const FieldDescriptor* field = scope.FindFieldByName(key))
    return key + (field->message_type() == nullptr ? ": ..." : " { ... }");
  for (int i = 0; i < scope.field_count(); ++i) {
    const Descriptor* inner = scope.field(i)->message_type();
    if (const auto found = inner == nullptr ? std::nullopt : FindNested(key, *inner))
      return absl::StrCat(scope.field(i)->name(), " { ", *found, " }");
  }
  return std::nullopt;
}

std::string NoSuchKey(const std::string& key, const Descriptor& scope, const Descriptor& root) {
  const std::string start = absl::StrCat("there is no key ", Quoted(key));
  if (absl::EqualsIgnoreCase(key, root.name()))
    return absl::StrCat(start, "; write this file's keys without ", key, " { } around them");
  if (root.FindFieldByName(key) != nullptr) return start + " here; write it outside all braces";
  if (const auto place = FindNested(key, root)) return start + " here; write " + *place;
  return start + Suggestion(key, scope);
}

// Protobuf's parser reports a wrong key or value at the next token, and cannot skip every kind of
// unknown key. This pass runs first, and outputs only the known keys, each in its original place.
class KeyChecker {
 public:
  KeyChecker(const std::string& text, const Descriptor& root, std::vector<std::string>* unknown,
             FirstError& error)
      : lines_(absl::StrSplit(text, '\n')),
        stream_(text.data(), static_cast<int>(text.size())),
        tokens_(&stream_, &error),
        scopes_{{&root}},
        unknown_(unknown),
        error_(error) {
    tokens_.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
    tokens_.set_allow_f_after_float(true);
  }

  std::string KnownText() && {
    tokens_.Next();
    while (token().type != Tokenizer::TYPE_END && error_.text().empty()) {
      Scope& scope = scopes_.back();
      if (token().type == Tokenizer::TYPE_IDENTIFIER) {
        if (scope.in_list || previous_ == ":" || previous_ == "-") {
          CheckValue(scope.field);
        } else if (scope.message != nullptr && !FindKey(scope)) {
          continue;
        }
      } else if (token().text == ":") {
        CheckQuotes(scope.field);
      } else if (token().text == "[" || token().text == "]") {
        scope.in_list = token().text == "[";
      } else if (token().text == "{" || token().text == "<") {
        scopes_.push_back(scope.field == nullptr ? Scope()
                                                 : Scope{scope.field->message_type(),
                                                         scope.path + scope.field->name() + "."});
      } else if ((token().text == "}" || token().text == ">") && scopes_.size() > 1) {
        scopes_.pop_back();
      }
      Keep();
    }
    return std::move(kept_);
  }

 private:
  struct Scope {
    const Descriptor* message = nullptr;
    std::string path;
    const FieldDescriptor* field = nullptr;  // The latest key.
    bool in_list = false;
  };

  const Tokenizer::Token& token() { return tokens_.current(); }
  void Fail(const std::string& message) { error_.AddError(token().line, token().column, message); }
  bool Skip(absl::string_view text) { return token().text == text && tokens_.Next(); }

  void Keep() {
    if (token().line > line_) column_ = 0;
    kept_.append(token().line - line_, '\n')
        .append(token().column - column_, ' ')
        .append(token().text);
    line_ = token().line;
    column_ = token().end_column;
    previous_ = token().text;
    tokens_.Next();
  }

  bool FindKey(Scope& scope) {
    scope.field = scope.message->FindFieldByName(token().text);
    if (scope.field != nullptr) return true;
    if (unknown_ == nullptr) {
      Fail(NoSuchKey(token().text, *scope.message, *scopes_[0].message));
    } else {
      unknown_->push_back(scope.path + token().text);
      SkipKeyAndValue();
    }
    return false;
  }

  void SkipKeyAndValue() {
    const Tokenizer::Token key = token();
    tokens_.Next();
    const bool has_colon = Skip(":");
    Skip("-");
    int depth = 0;
    do {
      const auto is_one_of = [&](absl::string_view symbols) {
        return token().type == Tokenizer::TYPE_SYMBOL && absl::StrContains(symbols, token().text);
      };
      depth += is_one_of("{[<") ? 1 : is_one_of("}]>") ? -1 : 0;
      if (token().type == Tokenizer::TYPE_END || depth < 0 ||
          (!has_colon && depth == 0 && !is_one_of("}]>")))
        return error_.AddError(key.line, key.column,
                               absl::StrCat("the key ", Quoted(key.text), " has no whole value"));
      tokens_.Next();
    } while (depth > 0 || token().type == Tokenizer::TYPE_STRING);
    if (!Skip(",")) Skip(";");
  }

  // Reads past the colon in the raw text, since a value such as 0.0.0.0 is not a valid token.
  void CheckQuotes(const FieldDescriptor* field) {
    if (field == nullptr || field->message_type() != nullptr) return;
    absl::string_view rest = lines_[token().line];
    int column = 0;
    for (; !rest.empty() && (column < token().end_column || absl::ascii_isblank(rest[0]));
         rest.remove_prefix(1))
      column += rest[0] == '\t' ? kTabWidth - column % kTabWidth : 1;
    if (rest.empty() || absl::StrContains("[#", rest[0])) return;
    const bool is_quoted = absl::StrContains("\"'", rest[0]);
    if (is_quoted == (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING)) return;
    const absl::string_view value = is_quoted ? rest.substr(1, rest.find(rest[0], 1) - 1)
                                              : rest.substr(0, rest.find_first_of(" \t}#"));
    error_.AddError(
        token().line, column,
        absl::StrCat("the value of ", field->name(), is_quoted ? " takes no" : " must stand in",
                     " quotes; write ", field->name(), ": ",
                     is_quoted ? std::string(value) : Quoted(value)));
  }

  void CheckValue(const FieldDescriptor* field) {
    if (field == nullptr) return;
    const auto* choices = field->enum_type();
    const std::string given = absl::StrCat(field->name(), " is ", Quoted(token().text));
    if (field->type() == FieldDescriptor::TYPE_STRING)
      return Fail(absl::StrCat("the value of ", field->name(), " must stand in quotes"));
    if (field->type() == FieldDescriptor::TYPE_BOOL) {
      for (const char* word : {"true", "false", "True", "False", "t", "f"}) {
        if (token().text == word) return;
      }
      return Fail(given + "; it must be true or false");
    }
    if (choices == nullptr || choices->FindValueByName(token().text) != nullptr) return;
    std::string list;
    for (int i = 0; i < choices->value_count(); ++i)
      absl::StrAppend(&list, i > 0 ? ", " : "", choices->value(i)->name());
    Fail(absl::StrCat(given, "; it must be one of ", list));
  }

  static constexpr int kTabWidth = 8;  // As the tokenizer counts columns.

  const std::vector<absl::string_view> lines_;
  google::protobuf::io::ArrayInputStream stream_;
  Tokenizer tokens_;
  std::vector<Scope> scopes_;
  std::vector<std::string>* unknown_;
  FirstError& error_;
  std::string kept_;
  std::string previous_;
  int line_ = 0;
  int column_ = 0;
};

}  // namespace

absl::StatusOr<std::string> NormalizeText(absl::string_view text) {
  if (absl::StartsWith(text, "\xff\xfe") || absl::StartsWith(text, "\xfe\xff"))
    return InvalidArgument("the file is UTF-16; save it as UTF-8");
  absl::ConsumePrefix(&text, "\xef\xbb\xbf");
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
}

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path) {
  constexpr uintmax_t kLargest = 16 << 20;  // A model's file is easily named by mistake.
  std::error_code error;
  if (const uintmax_t size = std::filesystem::file_size(path, error); !error && size > kLargest) {
    return InvalidArgument(Quoted(path.string()), " has ", size,
                           " bytes, and a text file may have 16 MiB");
  }
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  return Annotate(NormalizeText(text), Printable(path.string()));
}

absl::Status ParseTextProto(absl::string_view text, const std::filesystem::path& file,
                            google::protobuf::Message& message, const TextProtoOptions& options) {
  const std::string name = Printable(file.string());
  ASSIGN_OR_RETURN(const std::string normalized, Annotate(NormalizeText(text), name));
  FirstError error;
  const std::string known =
      KeyChecker(normalized, *message.GetDescriptor(), options.unknown_keys, error).KnownText();
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.WriteLocationsTo(options.places);
  if (error.text().empty() && parser.ParseFromString(known, &message)) return absl::OkStatus();
  return InvalidArgument(name, ":", error.text());
}

}  // namespace inferry
