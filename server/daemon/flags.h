#ifndef INFERRY_SERVER_DAEMON_FLAGS_H_
#define INFERRY_SERVER_DAEMON_FLAGS_H_

#include <string>
#include <variant>

#include "protos/config.pb.h"

namespace inferry {

struct Invocation {
  config::Config config;  // The file's, with the flags on top. Its ranges have been checked.
  std::string config_path;
  bool check_only = false;
};

// Gives an exit status instead when there is nothing more to do, having printed help or an error.
std::variant<Invocation, int> ParseCommandLine(int argc, char** argv);

}  // namespace inferry

#endif  // INFERRY_SERVER_DAEMON_FLAGS_H_
