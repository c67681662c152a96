#include "server/frontends/grpc/health.h"

#include "engine/base/status_macros.h"

namespace inferry {

void Health::SetServing(bool serving) {
  std::unique_lock lock(mutex_);
  is_serving_ = serving && !has_stopped_;
  const auto watches = watches_;
  lock.unlock();
  for (const auto& watch : watches) watch->SendIfChanged();
}

void Health::StopServing() {
  {
    const std::lock_guard lock(mutex_);
    has_stopped_ = true;
  }
  SetServing(false);
}

Health::Response::ServingStatus Health::StatusOf(const std::string& service) const {
  if (!service.empty() && service != "inference.GRPCInferenceService")
    return Response::SERVICE_UNKNOWN;
  const std::lock_guard lock(mutex_);
  return is_serving_ ? Response::SERVING : Response::NOT_SERVING;
}

void Health::Add(const std::shared_ptr<HealthWatch>& watch) {
  const std::lock_guard lock(mutex_);
  watches_.insert(watch);
}

void Health::Remove(const std::shared_ptr<HealthWatch>& watch) {
  const std::lock_guard lock(mutex_);
  watches_.erase(watch);
}

void HealthWatch::SendIfChanged() {
  const std::lock_guard lock(mutex_);
  const auto status = health_.StatusOf(request_.service());
  if (has_ended_ || is_sending_ || status == sent_.status()) return;
  sent_.set_status(status);
  if (Serialize(sent_).ok()) Send();
}

void HealthWatch::OnReadDone(bool ok) {
  // Kept small, since a watch needs no token and holds its request until it ends.
  constexpr size_t kLongestRequest = 1024;
  const absl::Status status = !ok ? NoRequest()
                              : IsShort(kLongestRequest)
                                  ? Parse(request_)
                                  : InvalidArgument("a health watch takes a request of at most ",
                                                    kLongestRequest, " bytes, not compressed");
  received_.Clear();
  const std::lock_guard lock(mutex_);
  if (!status.ok() || has_ended_) return End(status);
  health_.Add(Self());
  SendIfChanged();
}

void HealthWatch::OnWriteDone(bool ok) {
  const std::lock_guard lock(mutex_);
  is_sending_ = false;
  if (ok) SendIfChanged();
}

}  // namespace inferry
