#include "engine/import/import.h"

#include <random>
#include <string>

#include "engine/base/file.h"
#include "engine/memory/memory_plan.h"
#include "engine/session/model.h"
#include "tests/support/paths.h"
#include "tests/support/status.h"

namespace inferry {
namespace {

std::string BundledModel() {
  return Must(ReadFile(SourceDirectory() / "deploy/demo/shapes.tflite"));
}

TEST(Import, ReadsOpenAxes) {
  const Signature signature = Must(LoadModel(AsBytes(BundledModel()))).signature;
  EXPECT_EQ(
      signature,
      (Signature{
          {{"image", DType::kFloat32, {1, kDynamic, kDynamic, 3}}},
          {{"classes", DType::kFloat32, {1, kDynamic, kDynamic, 4}, 0, ValueKind::kProbabilities}},
          true,
          1,
          {{0, 1}, {0, 2}},
          {{{0, 1}, {0, 1}, 0.25}, {{0, 2}, {0, 2}, 0.25}},
          "tflite"}));
}

TEST(Import, AllowsBytesAfterTheModel) {
  EXPECT_TRUE(ImportModel(AsBytes(BundledModel() + "PK a zip of labels")).ok());
}

TEST(Import, NamesForeignFiles) {
  EXPECT_TRUE(IsInvalid(ImportModel({}), "empty"));
  EXPECT_TRUE(IsInvalid(ImportModel(AsBytes("<!DOCTYPE html>")), "\"<!DOCTYP\""));
  EXPECT_TRUE(IsInvalid(ImportModel(AsBytes("version https://git-lfs.github.com/spec/v1")),
                        "git lfs pull"));
}

TEST(Import, RefusesCutFiles) {
  const std::string file = BundledModel();
  for (size_t size = 8; size < file.size() - 8; size += 997) {
    EXPECT_TRUE(IsInvalid(ImportModel(AsBytes(file.substr(0, size))), "cut short")) << size;
  }
}

// Most of a file is weights, so the damage goes to the two ends, where the tables are.
TEST(Import, DamagedFilesLoadOrAreRefused) {
  const std::string original = BundledModel();
  std::mt19937 random(1);
  int refused = 0;
  int loaded = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string file = original;
    for (int i = 0; i < 2; ++i) {
      const size_t distance = random() % 8000;
      file[round % 2 == 0 ? distance : file.size() - 1 - distance] =
          static_cast<char>(random() % 2 == 0 ? random() : random() % 8);
    }
    const absl::StatusOr<Model> model = LoadModel(AsBytes(file));
    const absl::StatusOr<BatchShape> batch = model.ok() ? SampleBatch(*model) : model.status();
    ++(batch.ok() && PlanMemory(model->graph, model->signature, *batch).ok() ? loaded : refused);
  }
  EXPECT_GT(refused, 1000);
  EXPECT_GT(loaded, 1000);
}

}  // namespace
}  // namespace inferry
