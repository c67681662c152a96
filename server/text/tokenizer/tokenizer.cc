#include "server/text/tokenizer/tokenizer.h"

#include <algorithm>
#include <array>
#include <map>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "server/text/tokenizer/added_tokens.h"
#include "server/text/tokenizer/normalizers.h"
#include "server/text/tokenizer/pattern.h"
#include "server/text/tokenizer/pre_tokenizers.h"
#include "server/text/tokenizer/subword_model.h"

namespace inferry {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostSteps = 64;

// A place in a template: one of the texts, or a fixed token.
struct TemplateSlot {
  enum { kFirst = -1, kSecond = -2 };
  int id;
  int type;
};

class JsonTokenizer final : public Tokenizer {
 public:
  absl::Status Read(const Json& file) {
    RETURN_IF_ERROR(ReadNormalizers(file.value("normalizer", Json()), normalizers_));
    RETURN_IF_ERROR(ReadPreTokenizers(file.value("pre_tokenizer", Json()), pre_tokenizers_));
    if (normalizers_.size() + pre_tokenizers_.size() > kMostSteps)
      return InvalidArgument("it has more than ", kMostSteps, " normalizers and pre-tokenizers");
    RETURN_IF_ERROR(ReadTemplates(file.value("post_processor", Json())));
    const Json& model = file.at("model");
    // Old files name no type.
    const auto type = MemberOr<std::string>(model, "type",
                                            model.contains("merges")       ? "BPE"
                                            : model.at("vocab").is_array() ? "Unigram"
                                                                           : "WordPiece");
    if (type != "BPE" && type != "Unigram" && type != "WordPiece")
      return UnknownPart("tokenizer model", type);
    ASSIGN_OR_RETURN(model_, (type == "BPE"       ? ReadBpe
                              : type == "Unigram" ? ReadUnigram
                                                  : ReadWordPiece)(model));
    for (const Json& token : file.value("added_tokens", Json::array())) {
      const auto has = [&](const char* key) { return MemberOr(token, key, false); };
      const int id = IntegerOf(token.at("id"));
      added_texts_[id] = token.at("content");
      const AlignedText content = AlignedText::FromUtf8(token.at("content").get<std::string>());
      (has("normalized") ? normalized_tokens_ : raw_tokens_)
          .Add((has("normalized") ? Normalized(content) : content).chars,
               {id, has("special"), has("single_word"), has("lstrip"), has("rstrip")});
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<TextToken>> Encode(absl::string_view text) const override try {
    std::vector<TextToken> tokens;
    const auto on_token = [&](const AddedTokens::Token& token, TextRange origin) {
      tokens.push_back({.id = token.id, .is_special = token.is_special, .origin = origin});
    };
    const auto on_words = [&](const AlignedText& words) { SplitWords(0, words, tokens); };
    const auto on_raw = [&](const AlignedText& raw) {
      normalized_tokens_.Split(Normalized(raw), on_words, on_token);
    };
    raw_tokens_.Split(AlignedText::FromUtf8(text), on_raw, on_token);
    for (TextToken& token : tokens) {
      auto& [begin, end] = *token.origin;
      while (trims_offsets_ && begin < end && text[begin] == ' ') ++begin;
    }
    return tokens;
  } catch (const std::length_error& error) {
    return InvalidArgument(error.what());
  }

  std::string AddedText(int id) const override {
    return added_texts_.contains(id) ? added_texts_.at(id) : "";
  }

  std::vector<TextToken> Assemble(const std::vector<TextToken>& first,
                                  const std::vector<TextToken>* second) const override {
    std::vector<TextToken> tokens;
    for (const auto [id, type] : second == nullptr ? single_ : pair_) {
      const std::vector<TextToken>* text = id == TemplateSlot::kFirst    ? &first
                                           : id == TemplateSlot::kSecond ? second
                                                                         : nullptr;
      if (id >= 0) tokens.push_back({id, type, true});
      if (text == nullptr) continue;
      for (const TextToken& token : *text) tokens.emplace_back(token).type = type;
    }
    return tokens;
  }

 private:
  absl::Status ReadTemplates(const Json& config) {
    if (config.is_null()) return absl::OkStatus();
    const std::string type = config.at("type");
    trims_offsets_ |= MemberOr(config, "trim_offsets", false);
    if (type == "Sequence") {
      for (const Json& inner : config.at("processors")) RETURN_IF_ERROR(ReadTemplates(inner));
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      const int separator = IntegerOf(config.at("sep").at(1));
      pair_ = single_ = {
          {IntegerOf(config.at("cls").at(1)), 0}, {TemplateSlot::kFirst, 0}, {separator, 0}};
      const int second_type = type == "BertProcessing" ? 1 : 0;
      if (type == "RobertaProcessing") pair_.push_back({separator, 0});
      pair_.insert(pair_.end(), {{TemplateSlot::kSecond, second_type}, {separator, second_type}});
    } else if (type == "TemplateProcessing") {
      single_ = TemplateOf(config.at("single"), config.at("special_tokens"));
      pair_ = TemplateOf(config.at("pair"), config.at("special_tokens"));
    } else if (type != "ByteLevel") {
      return UnknownPart("post-processor", type);
    }
    return absl::OkStatus();
  }

  static std::vector<TemplateSlot> TemplateOf(const Json& pieces, const Json& special_tokens) {
    std::vector<TemplateSlot> slots;
    for (const Json& piece : pieces) {
      if (const auto text = piece.find("Sequence"); text != piece.end()) {
        slots.push_back({text->at("id") == "A" ? TemplateSlot::kFirst : TemplateSlot::kSecond,
                         IntegerOf(text->at("type_id"))});
        continue;
      }
      const Json& token = piece.at("SpecialToken");
      for (const Json& id : special_tokens.at(token.at("id").get<std::string>()).at("ids"))
        slots.push_back({IntegerOf(id), IntegerOf(token.at("type_id"))});
    }
    return slots;
  }

  AlignedText Normalized(AlignedText text) const {
    for (const Normalizer& step : normalizers_) text = step(text);
    return text;
  }

  void SplitWords(size_t step, const AlignedText& text, std::vector<TextToken>& tokens) const {
    if (step < pre_tokenizers_.size())
      return pre_tokenizers_[step](
          text, [&](const AlignedText& word) { SplitWords(step + 1, word, tokens); });
    std::vector<Subword> pieces;
    model_->Split(text.chars, pieces);
    for (const auto& [id, range] : pieces)
      tokens.push_back({.id = id, .origin = text.OriginOf(range.begin, range.end)});
  }

  std::map<int, std::string> added_texts_;
  AddedTokens raw_tokens_;
  std::vector<Normalizer> normalizers_;
  AddedTokens normalized_tokens_;
  std::vector<PreTokenizer> pre_tokenizers_;
  std::unique_ptr<SubwordModel> model_;
  std::vector<TemplateSlot> single_ = {{TemplateSlot::kFirst, 0}};
  std::vector<TemplateSlot> pair_ = {{TemplateSlot::kFirst, 0}, {TemplateSlot::kSecond, 1}};
  bool trims_offsets_ = false;
};

absl::StatusOr<std::unique_ptr<Tokenizer>> Build(const Json& file) try {
  auto tokenizer = std::make_unique<JsonTokenizer>();
  RETURN_IF_ERROR(ReadingJson([&] { return tokenizer->Read(file); }));
  return tokenizer;
} catch (const std::length_error& error) {
  return InvalidArgument(error.what());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Tokenizer>> Tokenizer::Parse(absl::string_view json) {
  ASSIGN_OR_RETURN(const Json file, ParseJson(json));
  return Build(file);
}

absl::StatusOr<std::unique_ptr<Tokenizer>> Tokenizer::FromVocabulary(
    absl::string_view lines, absl::string_view tokenizer_config) {
  ASSIGN_OR_RETURN(const Json config, ParseJson(tokenizer_config));
  return ReadingJson([&]() -> absl::StatusOr<std::unique_ptr<Tokenizer>> {
    if (const auto name = MemberOr<std::string>(config, "tokenizer_class", "BertTokenizer");
        !name.starts_with("BertTokenizer") && !name.starts_with("DistilBertTokenizer"))
      return UnknownPart("tokenizer_class", name);
    Json vocabulary;
    int id = 0;
    for (const absl::string_view line : absl::StrSplit(lines, '\n'))
      vocabulary[std::string(line)] = id++;
    Json added;
    for (const char* token : {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"})
      added.push_back({{"id", vocabulary.at(token)}, {"content", token}, {"special", true}});
    return Build({{"added_tokens", added},
                  {"normalizer",
                   {{"type", "BertNormalizer"},
                    {"clean_text", true},
                    {"handle_chinese_chars", MemberOr(config, "tokenize_chinese_chars", true)},
                    {"strip_accents", config.value("strip_accents", Json())},
                    {"lowercase", MemberOr(config, "do_lower_case", true)}}},
                  {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
                  {"post_processor",
                   {{"type", "BertProcessing"},
                    {"cls", {"", vocabulary["[CLS]"]}},
                    {"sep", {"", vocabulary["[SEP]"]}}}},
                  {"model",
                   {{"vocab", vocabulary},
                    {"unk_token", "[UNK]"},
                    {"continuing_subword_prefix", "##"},
                    {"max_input_chars_per_word", 100}}}});
  });
}

bool TruncateTokens(size_t most, bool keeps_end, std::vector<TextToken>& first,
                    std::vector<TextToken>* second) {
  std::vector<TextToken> none;
  std::array texts = {second != nullptr ? second : &none, &first};
  if (texts[0]->size() + texts[1]->size() <= most) return false;
  if (second != nullptr && second->size() >= first.size()) std::swap(texts[0], texts[1]);
  // The shorter text keeps up to half.
  const size_t shorter = std::min(texts[0]->size(), most / 2);
  for (const auto& [text, kept] : {std::pair(texts[0], shorter), {texts[1], most - shorter}}) {
    if (keeps_end) text->erase(text->begin(), text->end() - static_cast<ptrdiff_t>(kept));
    text->resize(kept);
  }
  return true;
}

}  // namespace inferry
