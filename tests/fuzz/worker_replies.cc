// What a worker tells the daemon. A driver may have damaged its memory, so none of it is trusted.
#include <memory>
#include <string>
#include <vector>

#include "scheduler/batching/collate.h"
#include "scheduler/ipc/messages.h"
#include "tests/fuzz/targets.h"

namespace inferry::fuzz {
namespace {

constexpr size_t kSlotBytes = size_t{1} << 16;

// The daemon pads a request for the model that the worker described, and crops what it reports.
bool SplitBatch(const Signature& signature, const BatchShape& sample,
                const worker::BatchResult& result) {
  static SharedMemory* const slot = new SharedMemory(SharedMemory::Create().value());
  Require(slot->Reserve(kSlotBytes).ok());
  const auto layout = LayOutBatch(signature.inputs, sample.inputs, sample.items, 0);
  if (!layout.ok() || layout->end > kSlotBytes / 4) return false;

  Batch batch = {.items = 1, .is_probe = true};
  Request& request = *batch.requests.emplace_back(std::make_unique<Request>());
  request.shape = {1, sample.inputs};
  request.extents = sample.inputs;
  for (const auto& [port, axis] : signature.paddable_axes)
    request.shape.inputs[port][axis] = CeilDiv<int64_t>(sample.inputs[port][axis], 2);
  const Collation collation = Arrange(signature, {}, batch);
  if (!Collate(signature, batch, collation, *slot).ok()) return false;
  const auto responses = Split(signature, batch, collation, result, Duration(1000), *slot);
  if (!responses.ok()) return false;
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    const Response::Output& output = responses->front().outputs[i];
    std::string bytes;
    output.AppendTo(bytes);
    Require(bytes.size() == ElementCount(output.shape) * SizeOf(signature.outputs[i].dtype));
  }
  return true;
}

}  // namespace

const google::protobuf::Message& ReplySchema() { return worker::Reply::default_instance(); }

bool FuzzWorkerReply(absl::string_view input) {
  worker::Reply reply;
  if (!reply.ParseFromArray(input.data(), static_cast<int>(input.size()))) return false;
  ReadStatus(reply).ToString();
  ReadWarnings(reply);
  for (const worker::DeviceInfo& device : reply.devices()) FromMessage(device);
  const absl::StatusOr<Signature> signature = FromMessage(reply.signature());
  if (!signature.ok()) return false;
  const absl::StatusOr<BatchShape> sample = ReadSample(reply, *signature);
  return sample.ok() && SplitBatch(*signature, *sample, reply.batch());
}

}  // namespace inferry::fuzz
