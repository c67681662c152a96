#include "tests/fuzz/mutators.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>
#include <string>
#include <vector>

namespace inferry::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr int64_t kEdges[] = {255,       256,       65536,     1 << 20,   1 << 28,  INT32_MAX,
                              1LL << 32, INT32_MIN, INT64_MAX, INT64_MIN, 1LL << 62};
constexpr double kRealEdges[] = {0, 0.5, 1e-30, 1e10, 1e30, -1e30, INFINITY, -INFINITY, NAN};

class Dice {
 public:
  explicit Dice(uint32_t seed) : random_(seed) {}

  int Below(size_t count) { return static_cast<int>(random_() % count); }
  template <typename List>
  auto Pick(const List& list) -> std::decay_t<decltype(list[0])> {
    return list[Below(std::size(list))];
  }
  int64_t Whole() { return Below(4) == 0 ? Pick(kEdges) : Below(Below(2) == 0 ? 7 : 30) - 2; }
  double Real() { return Below(2) == 0 ? Pick(kRealEdges) : static_cast<double>(Whole()); }

 private:
  std::minstd_rand random_;
};

// A field, or one element of a repeated one. An index past the end appends.
struct Place {
  bool is_new() const {
    return field->is_repeated() && index == message->GetReflection()->FieldSize(*message, field);
  }

  Message* message;
  const FieldDescriptor* field;
  int index = 0;
};

Message& InnerMessage(const Place& place) {
  const auto& [message, field, index] = place;
  const auto& access = *message->GetReflection();
  if (!field->is_repeated()) return *access.MutableMessage(message, field);
  return place.is_new() ? *access.AddMessage(message, field)
                        : *access.MutableRepeatedMessage(message, field, index);
}

std::string TextAt(const Place& place) {
  const auto& [message, field, index] = place;
  if (place.is_new()) return "";
  return field->is_repeated() ? message->GetReflection()->GetRepeatedString(*message, field, index)
                              : message->GetReflection()->GetString(*message, field);
}

// NOLINTNEXTLINE(misc-no-recursion): the parser has limited the depth.
void ListPlaces(Message& message, std::vector<Place>& places) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const bool is_message = field->message_type() != nullptr;
    int count = field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 1;
    if (!is_message) count = std::min(count, 8);  // Weights would crowd out the rest.
    for (int index = 0; index < count; ++index) {
      const Place place = {&message, field, index};
      places.push_back(place);
      if (is_message) ListPlaces(InnerMessage(place), places);
    }
  }
}

class Mutator : private Dice {
 public:
  Mutator(Message& root, uint32_t seed) : Dice(seed), root_(root) { ListPlaces(root, places_); }

  void Mutate() {
    Place place = places_.empty() ? Place{&root_} : Pick(places_);
    const int choice = places_.empty() ? 0 : Below(10);
    if (choice == 9) return Drop(place);
    if (choice == 0) {
      const auto& type = *place.message->GetDescriptor();
      place.field = type.field(Below(type.field_count()));
    }
    if (choice <= 2 && place.field->is_repeated())
      place.index = place.message->GetReflection()->FieldSize(*place.message, place.field);
    Change(place);
  }

 private:
  // One that is set and of the same type, so that names meet and structures repeat.
  Place Like(const Place& place) {
    std::vector<Place> alike;
    const bool is_same_field = Below(2) == 0;
    for (const Place& other : places_) {
      if (is_same_field ? other.field == place.field
                        : other.field->type() == place.field->type() &&
                              other.field->message_type() == place.field->message_type())
        alike.push_back(other);
    }
    return alike.empty() ? place : Pick(alike);
  }

  std::string Text(const Place& place) {
    if (Below(8) == 0) return "";
    std::string text = TextAt(place);
    if (text.empty() || Below(2) == 0) return TextAt(Like(place));
    // Raw tensors hold shapes and positions.
    const int64_t number = Whole();
    const size_t size = text.size() % 8 == 0 ? 8 : text.size() % 4 == 0 ? 4 : 1;
    std::memcpy(&text[Below(text.size() / size) * size], &number, size);
    return text;
  }

  static void Drop(const Place& place) {
    const auto& [message, field, index] = place;
    const auto& access = *message->GetReflection();
    if (!field->is_repeated()) return access.ClearField(message, field);
    for (int i = index + 1; i < access.FieldSize(*message, field); ++i)
      access.SwapElements(message, field, i - 1, i);
    access.RemoveLast(message, field);
  }

  void Change(const Place& place) {
    const auto& [message, field, index] = place;
    const auto& access = *message->GetReflection();
#define INFERRY_STORE(Type, value)                                  \
  !field->is_repeated() ? access.Set##Type(message, field, (value)) \
  : place.is_new()      ? access.Add##Type(message, field, (value)) \
                        : access.SetRepeated##Type(message, field, index, (value))
    switch (field->cpp_type()) {
           case FieldDescriptor::CPPTYPE_INT32:
        return INFERRY_STORE(Int32, static_cast<int32_t>(Whole()));
           case FieldDescriptor::CPPTYPE_INT64:
        return INFERRY_STORE(Int64, Whole());
           case FieldDescriptor::CPPTYPE_UINT32:
        return INFERRY_STORE(UInt32, static_cast<uint32_t>(Whole()));
           case FieldDescriptor::CPPTYPE_UINT64:
        return INFERRY_STORE(UInt64, static_cast<uint64_t>(Whole()));
           case FieldDescriptor::CPPTYPE_DOUBLE:
        return INFERRY_STORE(Double, Real());
           case FieldDescriptor::CPPTYPE_FLOAT:
        return INFERRY_STORE(Float, static_cast<float>(Real()));
           case FieldDescriptor::CPPTYPE_BOOL:
        return INFERRY_STORE(Bool, Below(2) == 0);
           case FieldDescriptor::CPPTYPE_ENUM:
        return INFERRY_STORE(Enum,
                                  field->enum_type()->value(Below(field->enum_type()->value_count())));
           case FieldDescriptor::CPPTYPE_STRING:
        return INFERRY_STORE(String, Text(place));
           case FieldDescriptor::CPPTYPE_MESSAGE:
        // Through bytes, as the one may lie inside the other.
        const std::string bytes = InnerMessage(Like(place)).SerializePartialAsString();
        InnerMessage(place).ParsePartialFromString(bytes);
    }
#undef INFERRY_STORE
  }

  Message& root_;
  std::vector<Place> places_;
};

}  // namespace

void MutateField(Message& root, uint32_t seed) { Mutator(root, seed).Mutate(); }

void MutateWord(absl::Span<uint8_t> bytes, uint32_t seed) {
  Dice dice(seed);
  auto word = static_cast<int32_t>(dice.Whole());
  if (dice.Below(8) == 0) word = std::bit_cast<int32_t>(static_cast<float>(dice.Real()));
  if (bytes.size() >= sizeof(word))
    std::memcpy(&bytes[dice.Below(bytes.size() / sizeof(word)) * sizeof(word)], &word,
                sizeof(word));
}

}  // namespace inferry::fuzz
