#ifndef INFERRY_CLIENTS_CLI_LOCAL_REPORT_TABLES_H_
#define INFERRY_CLIENTS_CLI_LOCAL_REPORT_TABLES_H_

#include "clients/cli/io/json.h"

namespace inferry {

// Print the parts of `inferry devices --report` as Markdown.
void PrintReportHeading(const Json& report);
void PrintDeviceTables(const Json& device);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_LOCAL_REPORT_TABLES_H_
