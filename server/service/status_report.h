#ifndef INFERRY_SERVER_SERVICE_STATUS_REPORT_H_
#define INFERRY_SERVER_SERVICE_STATUS_REPORT_H_

#include <string>

#include "server/metrics/metrics.h"
#include "server/repository/model_table.h"

namespace inferry {

// Models and devices as they stand, with running totals, in JSON. openapi.json has the schema.
std::string WriteStatusReport(const ModelTable& table, const Metrics& metrics, bool is_ready);

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVICE_STATUS_REPORT_H_
