#ifndef INFERRY_CLIENTS_CLI_JSON_H_
#define INFERRY_CLIENTS_CLI_JSON_H_

#include <iostream>

#include "nlohmann/json.hpp"

namespace inferry {

using Json = nlohmann::ordered_json;

inline void PrintJson(const Json& value) {
  std::cout << value.dump(2, ' ', false, Json::error_handler_t::replace) << "\n";
}

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_JSON_H_
