#include "server/kserve/split_request.h"

#include <string>

#include "engine/base/file.h"
#include "gtest/gtest.h"
#include "protos/inference.pb.h"

namespace inferry {
namespace {

ByteSpans Cut(absl::string_view bytes, size_t size) {
  ByteSpans pieces;
  for (size_t at = 0; at < bytes.size(); at += size)
    pieces.insert(pieces.end(), {AsBytes(bytes.substr(at, size)), {}});
  return pieces;
}

// The message that the two halves stand for, or "invalid".
std::string Rejoined(const SplitRequest& split) {
  inference::ModelInferRequest request;
  if (!request.ParseFromString(split.other_fields)) return "invalid";
  EXPECT_EQ(request.raw_input_contents_size(), 0);
  for (const ByteSpans& input : split.raw_inputs) {
    std::string& raw = *request.add_raw_input_contents();
    for (const auto& piece : input) raw += std::string(AsChars(piece));
  }
  return request.SerializeAsString();
}

std::string AsProtobufReadsIt(const std::string& bytes) {
  inference::ModelInferRequest request;
  return request.ParseFromString(bytes) ? request.SerializeAsString() : "invalid";
}

// Two messages in a row are one, here with fields after the raw contents.
std::string Example() {
  inference::ModelInferRequest front;
  front.set_model_name("model");
  front.add_inputs()->add_shape(300);
  front.add_raw_input_contents(std::string(150, 'a') + std::string(150, '\x3a'));
  front.add_raw_input_contents("");
  inference::ModelInferRequest back;
  back.set_id("id");
  back.add_raw_input_contents("last");
  return front.SerializeAsString() + back.SerializeAsString();
}

TEST(SplitRequest, GivesTheSameRequestWhereverThePiecesEnd) {
  const std::string bytes = Example();
  for (size_t size = 1; size <= bytes.size(); ++size) {
    const auto split = SplitOffRawInputs(Cut(bytes, size));
    EXPECT_EQ(split ? Rejoined(*split) : "not split", AsProtobufReadsIt(bytes)) << size;
  }
}

TEST(SplitRequest, CopiesNoTensor) {
  const std::string bytes = Example();
  const SplitRequest split = SplitOffRawInputs({AsBytes(bytes)}).value_or(SplitRequest());
  ASSERT_EQ(split.raw_inputs.size(), 3);
  EXPECT_EQ(AsChars(split.raw_inputs[2].at(0)).data(), &bytes[bytes.find("last")]);
}

TEST(SplitRequest, AgreesWithProtobufOnDamagedMessages) {
  const google::protobuf::LogSilencer silencer;
  const auto check = [](const std::string& bytes) {
    if (const auto split = SplitOffRawInputs(Cut(bytes, 7))) {
      EXPECT_EQ(Rejoined(*split), AsProtobufReadsIt(bytes));
    }
  };
  const std::string whole = Example();
  for (size_t at = 0; at < whole.size(); ++at) {
    check(whole.substr(0, at));
    for (const char byte : {'\0', '\1', '\x3a', '\x7f', '\x80', '\xff'})
      check(std::string(whole).replace(at, 1, 1, byte));
  }
  EXPECT_FALSE(SplitOffRawInputs({AsBytes("\x3a\xff\xff\xff\xff\xff\x01")}));
}

TEST(SplitRequest, LeavesWhatWouldTakeLongToProtobuf) {
  inference::ModelInferRequest typed;
  typed.add_inputs()->mutable_contents()->mutable_fp32_contents()->Resize(10000, 1);
  EXPECT_FALSE(SplitOffRawInputs({AsBytes(typed.SerializeAsString())}));
  inference::ModelInferRequest many;
  for (int i = 0; i < 2000; ++i) many.add_raw_input_contents("");
  EXPECT_FALSE(SplitOffRawInputs({AsBytes(many.SerializeAsString())}));
}

}  // namespace
}  // namespace inferry
