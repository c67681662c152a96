#include "engine/tuning/verify.h"

#include <cmath>
#include <string>
#include <vector>

#include "engine/ops/elementwise.h"
#include "tests/engine/tuning/miscompiler.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

TEST(Verify, BlamesTheFaultyLayerAndNoneAfterIt) {
  GraphBuilder b;
  ValueId value = b.Input({1, 40});
  for (const ScalarFunction* function : {&kSquare, &kTanh, &kExp})
    value = b.Add(Elementwise(*function), {value});
  const Model model = Must(PrepareModel(b.Finish({value})));
  std::mt19937 random(1);
  for (const bool faulty : {true, false}) {
    const Miscompiler driver("tanh(a)", faulty ? "sin(a)" : "tanh(a)");
    const auto device = Must(Device::Open(TestDevice(), {}));
    std::vector<std::string> differing;
    for (const LayerResult& layer :
         Must(VerifyLayers(*device, model, {{"v0", RandomTensor({1, 40}, random)}}))) {
      if (!layer.difference.ok()) differing.push_back(layer.op);
    }
    EXPECT_EQ(differing, std::vector<std::string>(faulty ? 1 : 0, "Tanh"));
  }
}

TEST(Verify, ANanWhereANumberBelongsIsADifference) {
  EXPECT_FALSE(Compare(FloatTensor({2}, {NAN, 1}), FloatTensor({2}, {0, 1}), {}).ok());
  EXPECT_TRUE(Compare(FloatTensor({2}, {NAN, 1}), FloatTensor({2}, {NAN, 1.00001}), {}).ok());
}

}  // namespace
}  // namespace inferry
