#ifndef INFERRY_SERVER_SERVABLE_SERVABLE_H_
#define INFERRY_SERVER_SERVABLE_SERVABLE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "scheduler/api/memory_ledger.h"
#include "scheduler/api/request.h"
#include "server/servable/infer_tensor.h"

namespace inferry {

using Parameter = std::variant<bool, int64_t, uint64_t, double, absl::string_view>;

struct RequestedOutput {
  std::string name;
  uint64_t classes = 0;  // Above 0, asks for that many top scores in place of the tensor.
  std::string alias;     // What the caller called it, if not `name`.
};

// An inference request in no protocol's terms. What it points to must live until it is answered.
struct InferRequest {
  absl::string_view id;  // For the log.
  std::vector<InferTensor> inputs;
  std::vector<RequestedOutput> outputs;
  std::map<absl::string_view, Parameter> parameters;
  Urgency urgency;
  uint64_t timeout_us = 0;  // The client's limit on the time in the queue, or 0.
  CancelFlag cancelled;     // May be null.
  int64_t held_bytes = 0;   // All the memory that it keeps while it waits.
  // A later step of a request that was accepted. Neither a full queue nor a shutdown refuses it.
  bool is_admitted = false;
  bool is_ensemble_step = false;
  TimePoint arrived = Clock::now();
  MemoryClaim memory;  // The service claims `held_bytes`. Later steps claim on the same account.

  // A request with no tensors for one step of this one, under the same limits.
  InferRequest Step(bool is_first) const {
    InferRequest step = {.id = id,
                         .urgency = urgency,
                         .cancelled = cancelled,
                         .is_admitted = is_admitted || !is_first,
                         .memory = memory};
    if (!is_first) step.urgency.start_by = kNever;
    return step;
  }
};

// Where and how long a request ran. The last two are of its whole batch.
struct InferStats {
  std::string device;
  int64_t batch_id = 0;
  int64_t batch_items = 0;
  std::optional<Duration> preprocessing;  // Set if a host stage ran.
  std::optional<Duration> tokenizing;
  Duration queued{};
  Timings timings;
  Duration worker{};

  // For a request of several batches. The times add up, and the rest stays that of the first.
  void Add(const InferStats& part) {
    if (device.empty()) {
      *this = part;
      last_batch = {device, batch_id};
      return;
    }
    // The steps of one request often share a batch.
    const std::pair batch(part.device, part.batch_id);
    if (std::exchange(last_batch, batch) == batch) return;
    timings.h2d_ns += part.timings.h2d_ns;
    timings.compute_ns += part.timings.compute_ns;
    timings.d2h_ns += part.timings.d2h_ns;
    worker += part.worker;
  }
  std::pair<std::string, int64_t> last_batch;
};

// It owns its outputs' bytes.
struct InferResponse {
  // Views of the outputs, which must all be numeric.
  std::vector<Tensor> Tensors() const {
    std::vector<Tensor> tensors;
    tensors.reserve(outputs.size());
    for (const InferTensor& output : outputs) tensors.push_back(output.AsTensor());
    return tensors;
  }

  std::vector<InferTensor> outputs;
  InferStats stats;
  int64_t model_version = 0;
  MemoryClaim memory;  // For the outputs. Keep it until they are delivered.
};

// Called exactly once, on any thread. It must not block.
using InferDone = std::function<void(absl::StatusOr<InferResponse>)>;

// How a servable's tensors differ from those of its model's file.
struct ServableSignature {
  bool takes_bytes = false;
  std::vector<std::string> added_outputs;
  // For a request that names none. If this is empty too, it gets the model's outputs.
  std::vector<std::string> default_outputs;
};

// Something that answers inference requests. Thread-safe, and no call blocks.
class Servable {
 public:
  virtual ~Servable() = default;

  virtual const ServableSignature& signature() const = 0;
  // The response has at least the outputs that the request names, or all if it names none.
  virtual void Infer(InferRequest request, InferDone done) const = 0;
  // Whether the request would leave the queues half empty, for senders that can be slowed down.
  // The inputs need no data.
  virtual bool HasAmpleRoom(const InferRequest& request) const = 0;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVABLE_SERVABLE_H_
