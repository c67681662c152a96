#ifndef INFERRY_SERVER_CONFIG_KEYS_H_
#define INFERRY_SERVER_CONFIG_KEYS_H_

#include <vector>

#include "google/protobuf/descriptor.h"
#include "protos/config.pb.h"

namespace inferry {

// The key at the top of the config file from which a key of a `model` block takes its options and
// its default. Null for any other field.
inline const google::protobuf::FieldDescriptor* InheritedKey(
    const google::protobuf::FieldDescriptor* field) {
  if (field->containing_type() != config::Model::descriptor() ||
      field->options().HasExtension(config::help))
    return nullptr;
  return config::Config::descriptor()->FindFieldByName(field->name());
}

inline std::vector<const google::protobuf::FieldDescriptor*> KeysOf(
    const google::protobuf::Message& message) {
  std::vector<const google::protobuf::FieldDescriptor*> keys(
      message.GetDescriptor()->field_count());
  for (int i = 0; i < std::ssize(keys); ++i) keys[i] = message.GetDescriptor()->field(i);
  return keys;
}

}  // namespace inferry

#endif  // INFERRY_SERVER_CONFIG_KEYS_H_
