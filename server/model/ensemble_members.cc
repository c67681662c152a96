#include "server/model/ensemble_members.h"

#include <algorithm>
#include <map>

#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/vision/postprocess/answer.h"

namespace inferry {
namespace {

using Writers = std::map<std::string, const ServedPort*>;  // By the ensemble's name of a tensor.

const ServedPort* Find(const std::vector<ServedPort>& ports, const std::string& name) {
  const auto port = std::ranges::find_if(ports, [&](const ServedPort& each) {
    return each.name == name || (!name.empty() && each.alias == name);
  });
  return port == ports.end() ? nullptr : &*port;
}

absl::Status Connect(const ServedPort& from, const ServedPort& to) {
  if (from.dtype == to.dtype && (from.has_any_rank || to.has_any_rank ||
                                 Compatible(FitBatchAxis(from.shape, to.shape), to.shape)))
    return absl::OkStatus();
  return InvalidArgument("it needs ", ConfigTypeOf(to.dtype), " ", ToString(to.shape), " and gets ",
                         ConfigTypeOf(from.dtype), " ", ToString(from.shape));
}

absl::Status CheckInputs(const EnsembleGraph::Step& step, const Ports& ports, Writers& writers) {
  for (const auto& [name, tensor] : step.inputs) {
    const ServedPort* port = Find(ports.inputs, name);
    if (port == nullptr)
      return InvalidArgument("it has no input ", Quoted(name), "; the inputs are ",
                             QuotedNames(ports.inputs));
    RETURN_IF_ERROR(Annotate(Connect(*writers[tensor], *port), "input " + Quoted(name)));
  }
  for (const ServedPort& port : ports.inputs) {
    if (!step.inputs.contains(port.name) && !step.inputs.contains(port.alias))
      return InvalidArgument("input_map lacks its input ", Quoted(port.name));
  }
  return absl::OkStatus();
}

absl::Status CheckStep(const EnsembleGraph::Step& step, const ServedModel& member, int64_t rows,
                       Writers& writers) {
  // One that splits large requests takes any number of rows.
  if (const int64_t most = member.max_batch_size();
      most > 0 && most < rows && !member.settings.queue.splits_requests)
    return InvalidArgument("its max_batch_size is ", most, ", below the ensemble's ", rows);
  const bool takes_photo = member.vision.input.ok() && step.inputs.size() == 1 &&
                           !writers[step.inputs.begin()->second]->dtype;
  if (!takes_photo) RETURN_IF_ERROR(CheckInputs(step, member.ports, writers));
  static const auto* const answer = new ServedPort{kAnswerOutput, InferTensor::kBytes, {1}};
  for (const auto& [name, tensor] : step.outputs) {
    const bool is_answer = takes_photo && member.vision.decoder != nullptr && name == kAnswerOutput;
    writers[tensor] = is_answer ? answer : Find(member.ports.outputs, name);
    if (writers[tensor] == nullptr)
      return InvalidArgument("it has no output ", Quoted(name), "; the outputs are ",
                             QuotedNames(member.ports.outputs));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckMembers(const ServedModel& ensemble,
                          absl::Span<const ServedModel* const> members) {
  Writers writers;
  for (const ServedPort& port : ensemble.ports.inputs) writers[port.name] = &port;
  for (size_t i = 0; i < members.size(); ++i) {
    const EnsembleGraph::Step& step = ensemble.ensemble()->steps[i];
    RETURN_IF_ERROR(Annotate(CheckStep(step, *members[i], ensemble.max_batch_size(), writers),
                             "its member " + Quoted(step.model)));
  }
  for (const ServedPort& port : ensemble.ports.outputs)
    RETURN_IF_ERROR(Annotate(Connect(*writers[port.name], port), "output " + Quoted(port.name)));
  return absl::OkStatus();
}

}  // namespace inferry
