#include "server/service/status_report.h"

#include <memory>
#include <string>

#include "gtest/gtest.h"
#include "nlohmann/json.hpp"

namespace inferry {
namespace {

TEST(StatusReport, NamesTheFileThatIsServedWhileAVersionIsSwapped) {
  Metrics metrics({});
  // Both files are loaded for a while.
  ModelMetrics before(metrics, "m");
  ModelMetrics after(metrics, "m");
  before.OnLoaded(1, "aa");
  after.OnLoaded(1, "bb");
  ModelTable table;
  for (const std::string sha256 : {"aa", "bb"}) {
    const auto model = std::make_shared<ServedModel>();
    model->sha256 = sha256;
    table.Set("m", {.serving = {{1, model}}});
    const auto report = nlohmann::json::parse(WriteStatusReport(table, metrics, true));
    EXPECT_EQ(report.at("models").at(0).at("sha256"), sha256);
  }
}

}  // namespace
}  // namespace inferry
