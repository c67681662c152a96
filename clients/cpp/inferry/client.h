// A C++ client for inferryd, over gRPC. It needs neither OpenCL nor gRPC's headers.

#ifndef INFERRY_CLIENT_H_
#define INFERRY_CLIENT_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace inferry::client {

using Deadline = std::chrono::system_clock::time_point;

struct Options {
  std::string url = "127.0.0.1:8001";  // HOST:PORT. A grpcs:// prefix turns TLS on.
  std::string token;

  // Setting any of the PEM files also turns TLS on.
  bool tls = false;
  std::string ca_file;  // Replaces the system's CAs.
  std::string certificate_file;
  std::string key_file;

  // For each call that has no deadline of its own.
  std::chrono::duration<double> timeout = std::chrono::minutes(5);
};

struct CallOptions {
  std::optional<Deadline> deadline;
  std::string version;               // Empty leaves the choice to the server.
  std::vector<std::string> outputs;  // Empty asks for all.
  uint64_t priority = 0;             // 1 is the most urgent; 0 is the model's default.

  // For images. If unset, the model's settings apply.
  std::optional<double> min_confidence;
  std::optional<int> max_results;
};

// The protocol's name for a C++ type.
template <typename T>
constexpr const char* DatatypeOf() = delete;
// clang-format off
template <> constexpr const char* DatatypeOf<float>() { return "FP32"; }
template <> constexpr const char* DatatypeOf<double>() { return "FP64"; }
template <> constexpr const char* DatatypeOf<int8_t>() { return "INT8"; }
template <> constexpr const char* DatatypeOf<int16_t>() { return "INT16"; }
template <> constexpr const char* DatatypeOf<int32_t>() { return "INT32"; }
template <> constexpr const char* DatatypeOf<int64_t>() { return "INT64"; }
template <> constexpr const char* DatatypeOf<uint8_t>() { return "UINT8"; }
template <> constexpr const char* DatatypeOf<uint16_t>() { return "UINT16"; }
template <> constexpr const char* DatatypeOf<uint32_t>() { return "UINT32"; }
template <> constexpr const char* DatatypeOf<uint64_t>() { return "UINT64"; }
// clang-format on

struct TensorInfo {
  std::string name;
  std::string datatype;        // Such as "FP32".
  std::vector<int64_t> shape;  // In metadata, -1 is a dynamic dimension.
};

struct ModelInfo {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  int64_t max_batch_size = 0;  // The most rows in a request; 0 if there is no batch axis.
};

// Row-major elements in the caller's memory, which must stay valid until the call returns.
struct Input : TensorInfo {
  std::string_view bytes;
};

template <typename T>
Input MakeInput(const std::string& name, const std::vector<int64_t>& shape,
                const std::vector<T>& values) {
  return {{name, DatatypeOf<T>(), shape},
          {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}};
}

struct Output : TensorInfo {
  std::string bytes;

  // Returns a copy of the elements, or an error if they are not of type T.
  template <typename T>
  absl::StatusOr<std::vector<T>> Values() const {
    if (datatype != DatatypeOf<T>())
      return absl::InvalidArgumentError("the output is " + datatype + ", not " + DatatypeOf<T>());
    std::vector<T> values(bytes.size() / sizeof(T));
    bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
    return values;
  }
};

// One thing that a model found in an image.
struct Prediction {
  struct Box {
    int x_min, y_min, x_max, y_max;  // In pixels, after EXIF orientation.
  };
  std::string label;
  double confidence = 0;
  std::optional<int64_t> class_number;
  std::optional<Box> box;
};

struct Answer {
  std::vector<Output> outputs;

  // For an image. The JSON also has text corners and masks.
  std::vector<Prediction> predictions;
  std::string json;

  std::string device;
  std::map<std::string, int64_t> figures;  // Such as "batch_size" and "compute_us".
};

class Transport;

// Every call blocks, and any number of threads may make calls at once, which lets the server batch
// them. Copies share a connection. An error has the server's code and message.
class Client {
 public:
  // Reads the PEM files. The first call connects, and later calls reconnect if needed.
  static absl::StatusOr<Client> Create(const Options& options = {});

  // For Inferry's own programs.
  explicit Client(std::shared_ptr<Transport> transport);

  // Returns OK if the model is ready or, with an empty name, if the server is.
  absl::Status CheckReady(const std::string& model = "", const CallOptions& options = {}) const;
  absl::StatusOr<ModelInfo> Metadata(const std::string& model,
                                     const CallOptions& options = {}) const;
  // Models, devices, queues and timings, as the JSON of HTTP's GET /status.
  absl::StatusOr<std::string> Status(const CallOptions& options = {}) const;

  absl::StatusOr<Answer> Infer(const std::string& model, const std::vector<Input>& inputs,
                               const CallOptions& options = {}) const;
  // `photo` is the contents of a JPEG, PNG or BMP file. The answer has the model's raw outputs only
  // if it has no `decoder`, or `options.outputs` names them. Name "answer" there to get the
  // predictions too.
  absl::StatusOr<Answer> Detect(const std::string& model, std::string_view photo,
                                const CallOptions& options = {}) const;

 private:
  std::shared_ptr<Transport> transport_;
};

}  // namespace inferry::client

#endif  // INFERRY_CLIENT_H_
