#ifndef INFERRY_CLIENTS_CLI_IO_JSON_H_
#define INFERRY_CLIENTS_CLI_IO_JSON_H_

#include <iostream>
#include <string>

#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"

namespace inferry {

using Json = nlohmann::ordered_json;

inline void PrintJson(const Json& value) {
  std::cout << value.dump(2, ' ', false, Json::error_handler_t::replace) << "\n";
}

// Prints an object's fields as text, one per line.
inline void PrintFields(const Json& object) {
  for (const auto& [key, value] : object.items()) {
    const std::string text = value.is_string() ? value.get<std::string>()
                             : value.is_number_float()
                                 ? absl::StrFormat("%.3f", value.get<double>())
                                 : value.dump();
    std::cout << absl::StrFormat("%-15s %s\n", key, text);
  }
}

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_IO_JSON_H_
