#include "server/config.h"

#include <chrono>
#include <filesystem>
#include <string>

#include "engine/core/file.h"
#include "tests/support/status.h"

namespace inferry {
namespace {

config::Config Parse(const std::string& text) {
  return Must(ParseConfig(text, "/etc/inferry/main.textproto"));
}

TEST(Config, EveryExampleIsValidAndItsModelsExist) {
  int examples = 0;
  for (const auto& file : std::filesystem::directory_iterator(INFERRY_SOURCE_DIR "/config")) {
    const config::Config config = Must(ParseConfig(Must(ReadFile(file)), file));
    EXPECT_TRUE(CheckConfig(config).ok()) << file;
    for (const ModelSettings& model : Must(ListModels(config)))
      EXPECT_TRUE(std::filesystem::exists(model.path)) << model.path;
    ++examples;
  }
  EXPECT_GE(examples, 2);
}

TEST(Config, EveryKeyIsDocumented) {
  const std::string page = Must(ReadFile(INFERRY_SOURCE_DIR "/docs/configuration.md"));
  for (const auto* message : {config::Config::descriptor(), config::Model::descriptor()}) {
    for (int i = 0; i < message->field_count(); ++i)
      EXPECT_THAT(page, testing::HasSubstr("`" + message->field(i)->name() + "`"));
  }
}

TEST(Config, ErrorsHaveTheLine) {
  EXPECT_TRUE(IsInvalid(ParseConfig("# ports\r\ngrpc_port: 1\r\ngrcp_port: 2\r\n", "c"), "c:3:"));
  EXPECT_TRUE(IsInvalid(ParseConfig("model {\n  pth: \"a\"\n}", "c"), "\"pth\""));
  EXPECT_TRUE(IsInvalid(ParseConfig("\ntransfer: fast", "c"), "c:2:"));
}

TEST(Config, RangesAreChecked) {
  EXPECT_TRUE(IsInvalid(CheckConfig(Parse("grpc_port: 70000")), "grpc_port is 70000"));
  EXPECT_TRUE(IsInvalid(CheckConfig(Parse("max_delay_ms: nan")), "max_delay_ms is nan"));
  EXPECT_TRUE(IsInvalid(CheckConfig(Parse("model { path: 'a' max_batch_size: -1 }")),
                        "max_batch_size is -1"));
  EXPECT_TRUE(IsInvalid(CheckConfig(Parse("model { name: 'a' }")), "no path"));
}

TEST(Config, EditorsMakeNoDifference) {
  const std::string clean = Parse("# a\nsplit_cpu: 2\nmodel { path: 'm.tflite' }\n").DebugString();
  EXPECT_EQ(
      Parse("\xef\xbb\xbf# a\r\nsplit_cpu:\t2 \r\n\r\nmodel { path: 'm.tflite' }").DebugString(),
      clean);
  EXPECT_EQ(Parse("# a\rsplit_cpu: 2\rmodel { path: 'm.tflite' }\r").DebugString(), clean);
}

TEST(Config, ModelsTakeTheFilesDefaultsAndItsFolder) {
  const auto models =
      Must(ListModels(Parse("max_delay_ms: 1.5 model { path: 'a.v2.tflite' } model { path: "
                            "'/b.tflite' max_batch_size: 0 }")));
  ASSERT_EQ(models.size(), 2);
  EXPECT_EQ(models[0].name, "a.v2");
  EXPECT_EQ(models[0].path, "/etc/inferry/a.v2.tflite");
  EXPECT_EQ(models[0].queue.max_delay, std::chrono::microseconds(1500));
  EXPECT_TRUE(models[0].allow_batching);
  EXPECT_FALSE(models[1].allow_batching);
  EXPECT_TRUE(
      IsInvalid(ListModels(Parse("model { path: 'x/a.tflite' } model { path: 'y/a.tflite' }")),
                "both be served as \"a\""));
}

TEST(Config, AModelsOwnPaddingKeysReplaceTheFiles) {
  const auto models = Must(
      ListModels(Parse("padding: off pad_multiple: 8 batch_sizes: [8, 2] model { path: 'a.onnx' }"
                       "model { path: 'b.onnx' padding: zeros pad_multiple: 32 batch_sizes: 4 }")));
  EXPECT_EQ(models[0].queue.padding, PaddingMode::kOff);
  EXPECT_EQ(models[0].queue.pad_multiple, 8);
  EXPECT_THAT(models[0].queue.batch_sizes, testing::ElementsAre(2, 8));
  EXPECT_EQ(models[1].queue.padding, PaddingMode::kZeros);
  EXPECT_EQ(models[1].queue.pad_multiple, 32);
  EXPECT_THAT(models[1].queue.batch_sizes, testing::ElementsAre(4));
  EXPECT_TRUE(IsInvalid(CheckConfig(Parse("pad_multiple: 0")), "pad_multiple is 0"));
  EXPECT_TRUE(IsInvalid(CheckConfig(Parse("batch_sizes: [1, -4]")), "batch_sizes is -4"));
}

TEST(Config, AFolderGivesItsModelFilesOnly) {
  const TemporaryFolder folder;
  config::Config config;
  config.add_model()->set_path(folder.path());
  EXPECT_TRUE(IsInvalid(ListModels(config), "holds no .tflite or .onnx file"));
  for (const char* name : {"b.ONNX", "b.onnx.data", "a.tflite", "._a.tflite", "labels.txt"})
    ASSERT_TRUE(WriteFile(folder.path() / name, "").ok());
  EXPECT_THAT(Must(ListModels(config)),
              testing::ElementsAre(testing::Field(&ModelSettings::name, "a"),
                                   testing::Field(&ModelSettings::name, "b")));
}

}  // namespace
}  // namespace inferry
