#ifndef INFERRY_SERVER_DAEMON_STATUS_LINE_H_
#define INFERRY_SERVER_DAEMON_STATUS_LINE_H_

#include <string>
#include <vector>

#include "scheduler/devices/discovery.h"
#include "server/repository/model_table.h"

namespace inferry {

// One line for `systemctl status`, such as "Serving a, b on cpu0; loading c; gpu1 is down".
std::string StatusLine(const ModelTable& models, const std::vector<DeviceSpec>& devices,
                       const std::vector<std::string>& devices_down);

}  // namespace inferry

#endif  // INFERRY_SERVER_DAEMON_STATUS_LINE_H_
