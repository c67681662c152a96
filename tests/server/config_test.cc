#include "server/config/config.h"

#include <sys/fsuid.h>

#include <chrono>
#include <filesystem>
#include <string>

#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "server/repository/catalog.h"
#include "server/vision/postprocess/postprocessor.h"
#include "tests/support/paths.h"
#include "tests/support/status.h"

namespace inferry {
namespace {

config::Config Parse(const std::string& text) {
  return Must(ParseConfig(text, "/etc/inferry/main.textproto"));
}

absl::StatusOr<std::vector<ModelSettings>> ListModels(const config::Config& config) {
  std::vector<ModelSettings> models;
  for (const auto& [name, found] : Catalog::Scan(config).models) {
    ASSIGN_OR_RETURN(const ModelPlan plan, ModelPlan::Read(name, found, config, std::nullopt));
    models.push_back(plan.settings);
  }
  return models;
}

absl::Status Check(const std::string& text) {
  ASSIGN_OR_RETURN(const config::Config config, ParseConfig(text, "c"));
  return CheckConfig(config);
}

TEST(Config, EveryExampleIsValidAndItsModelsExist) {
  int examples = 0;
  for (const auto& file : std::filesystem::directory_iterator(SourceDirectory() / "config")) {
    const config::Config config = Must(ParseConfig(Must(ReadFile(file)), file));
    EXPECT_TRUE(CheckConfig(config).ok()) << file;
    EXPECT_FALSE(Must(ListModels(config)).empty()) << file;
    for (const auto& [name, model] : Catalog::Scan(config).models)
      EXPECT_TRUE(std::filesystem::exists(model.path)) << model.path;
    ++examples;
  }
  EXPECT_GE(examples, 2);
}

TEST(Config, ErrorsHaveTheLine) {
  EXPECT_TRUE(IsInvalid(ParseConfig("# ports\r\ngrpc_port: 1\r\ngrcp_port: 2\r\n", "c"), "c:3:"));
  EXPECT_TRUE(IsInvalid(ParseConfig("model {\n  pth: \"a\"\n}", "c"), "\"pth\""));
  EXPECT_TRUE(IsInvalid(ParseConfig("\ntransfer: fast", "c"), "c:2:"));
}

TEST(Config, MistakesAreNamedWhereTheyStandWithWhatWouldWork) {
  for (const auto& [text, message] : std::vector<std::pair<const char*, const char*>>{
           {"grcp_port\n\n: 2",
            "c:1:1: there is no key \"grcp_port\"; did you mean \"grpc_port\"?"},
           {"model {\n\tPath: 'a'\n}", "c:2:9: there is no key \"Path\"; did you mean \"path\"?"},
           {"watch: 1", "did you mean \"watch_seconds\"?"},
           {"transfer: fast\n\nsplit_cpu: 1",
            "c:1:11: transfer is \"fast\"; it must be one of auto, map, copy"},
           {"always_wait: yes\n\nsplit_cpu: 1",
            "c:1:14: always_wait is \"yes\"; it must be true or false"},
           {"\nlisten: localhost", "c:2:9: the value of listen must stand in quotes"},
           {"\tlisten:\t0.0.0.0 # all",
            "c:1:17: the value of listen must stand in quotes; write listen: \"0.0.0.0\""},
           {"precision: \"fp16\"",
            "c:1:12: the value of precision takes no quotes; write precision: fp16"},
           {"grpc_port: '1'", "write grpc_port: 1"},
           {"channels: rgb", "here; write model { photo { channels: ... } }"},
           {"photo {}", "here; write model { photo { ... } }"},
           {"model { photo { labels: 'a' } }", "here; write model { labels: ... }"},
           {"model { listen: 'a' }", "here; write it outside all braces"},
           {"allowed_hosts: 'https://a'", "write one name"},
           {"\n\ngrpc_port: 70000", "c:3:1: grpc_port is 70000"},
           {"max_delay_ms: nan", "max_delay_ms is nan"},
           {"model { path: 'a' }\nmodel { path: 'b'\n max_batch_size: -1 }",
            "c:3:2: max_batch_size is -1"},
           {"\nmodel { name: 'a' }", "c:2:1: a model has no path"},
           {"pad_multiple: 0", "pad_multiple is 0"},
           {"storage: texture", "it must be one of auto, buffer, image"},
           {"\nwork_group_size: 2048", "c:2:1: work_group_size is 2048"},
           {"family: wide model { path: 'a' precision: fp16 }", "model \"a\": family is wide"},
           {"\nbatch_sizes: [1, -4]", "c:2:1: an entry of batch_sizes is -4"},
           {"http_port: 8001", "grpc_port and http_port are both 8001"},
           {"tls_client_ca: 'ca.pem'", "needs both tls_cert and tls_key"},
           {"token_file: ''", "token_file is empty"}}) {
    EXPECT_TRUE(IsInvalid(Check(text), message));
  }
}

TEST(Config, EveryPathStartsAtTheFile) {
  const config::Config config = Parse(
      "tls_cert: 'a' tls_key: 'a' tls_client_ca: 'a' token_file: 'a' admin_token_file: 'a' "
      "cache_dir: 'a' model { path: 'a' labels: 'a' }");
  EXPECT_THAT((std::vector{config.tls_cert(), config.tls_key(), config.tls_client_ca(),
                           config.token_file(), config.admin_token_file(), config.cache_dir(),
                           config.model(0).path(), config.model(0).labels()}),
              testing::Each("/etc/inferry/a"));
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

  EXPECT_EQ(models[0].queue.max_delay, std::chrono::microseconds(1500));
  EXPECT_TRUE(models[0].allow_batching);
  EXPECT_FALSE(models[1].allow_batching);
  EXPECT_TRUE(
      IsInvalid(ListModels(Parse("model { path: 'x/a.tflite' } model { path: 'y/a.tflite' }")),
                "both be served as \"a\""));
}

TEST(Config, AModelsOwnKernelKeysReplaceTheFiles) {
  const auto models = Must(ListModels(
      Parse("precision: fp16 storage: image family: grid work_group_size: 32 "
            "model { path: 'a.onnx' } model { path: 'b.onnx' precision: fp32 storage: buffer "
            "family: wide work_group_size: 0 }")));
  EXPECT_EQ(models[0].kernels,
            (KernelOptions{Family::kGrid, Precision::kFp16, StorageKind::kImage, 32}));
  EXPECT_EQ(models[1].kernels,
            (KernelOptions{Family::kWide, Precision::kFp32, StorageKind::kBuffer, 0}));
  EXPECT_EQ(TimeLimitsOf({}).build, kDefaultBuildLimit);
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
}

TEST(Config, AFolderNamedByANumberDoesNotMakeARepositoryOneModel) {
  const TemporaryFolder folder;
  config::Config config;
  config.add_model()->set_path(folder.path());
  std::filesystem::create_directory(folder.path() / "2024");
  ASSERT_TRUE(WriteFile(folder.path() / "2024/a.onnx", "").ok());
  EXPECT_THAT(Catalog::Scan(config).models,
              testing::ElementsAre(testing::Key(folder.path().filename().string())));
  ASSERT_TRUE(WriteFile(folder.path() / "a.onnx", "").ok());
  EXPECT_THAT(Catalog::Scan(config).models, testing::ElementsAre(testing::Key("a")));
}

TEST(Config, AModelsFolderThatCannotBeListedIsReported) {
  const TemporaryFolder folder;
  std::filesystem::create_directories(folder.path() / "m/1");
  std::filesystem::permissions(folder.path(), std::filesystem::perms::all);
  std::filesystem::permissions(folder.path() / "m", std::filesystem::perms::none);
  config::Config config;
  config.add_model()->set_path(folder.path());
  const int user = setfsuid(65534);  // Root could list it.
  const auto models = ListModels(config);
  setfsuid(user);
  std::filesystem::permissions(folder.path() / "m", std::filesystem::perms::all);
  EXPECT_TRUE(IsInvalid(models, "/m\": Permission denied"));
}

TEST(Config, ALargerBatchInATritonConfigLengthensTheQueue) {
  bool allow_batching = false;
  QueueOptions queue;
  Must(TritonConfig::FromJson(R"({"max_batch_size": 1024})")).Apply(allow_batching, queue);
  EXPECT_TRUE(allow_batching);
  EXPECT_EQ(queue.max_items, 32 * 1024);
}

TEST(Config, AFolderGivesItsModelFilesOnly) {
  const TemporaryFolder folder;
  config::Config config;
  config.add_model()->set_path(folder.path());
  EXPECT_TRUE(Must(ListModels(config)).empty());
  for (const char* name : {"b.ONNX", "b.onnx.data", "a.tflite", "._a.tflite", "labels.txt"})
    ASSERT_TRUE(WriteFile(folder.path() / name, "").ok());
  EXPECT_THAT(Must(ListModels(config)),
              testing::ElementsAre(testing::Field(&ModelSettings::name, "a"),
                                   testing::Field(&ModelSettings::name, "b")));
}

TEST(ConfigSchema, HasTheLimitsThatTheCodeAppliesElsewhere) {
  const auto high = [](const google::protobuf::Descriptor* message, const char* key) {
    return message->FindFieldByName(key)->options().GetExtension(config::high);
  };
  EXPECT_EQ(high(config::Config::descriptor(), "work_group_size"),
            KernelOptions::kLargestWorkGroup);
  EXPECT_EQ(high(config::Photo::descriptor(), "max_results"), kMostResults);
}

}  // namespace
}  // namespace inferry
