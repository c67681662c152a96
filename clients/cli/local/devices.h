#ifndef INFERRY_CLIENTS_CLI_LOCAL_DEVICES_H_
#define INFERRY_CLIENTS_CLI_LOCAL_DEVICES_H_

#include "clients/cli/io/json.h"
#include "scheduler/devices/discovery.h"

namespace inferry {

// An entry of `inferry devices --json`.
Json ToJson(const DeviceSpec& device, const DeviceStanding& standing);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_LOCAL_DEVICES_H_
