#ifndef INFERRY_SERVER_FRONTENDS_GRPC_HEALTH_H_
#define INFERRY_SERVER_FRONTENDS_GRPC_HEALTH_H_

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "protos/health.pb.h"
#include "server/frontends/grpc/call.h"

namespace inferry {

class HealthWatch;

// The state that the standard health service reports. gRPC's own implementation would start threads
// that wake every second. Thread-safe.
class Health {
 public:
  using Response = grpc::health::v1::HealthCheckResponse;

  void SetServing(bool serving);
  void StopServing();
  Response::ServingStatus StatusOf(const std::string& service) const;

  void Add(const std::shared_ptr<HealthWatch>& watch);
  void Remove(const std::shared_ptr<HealthWatch>& watch);

 private:
  mutable std::mutex mutex_;  // Guards the rest.
  bool is_serving_ = false;
  bool has_stopped_ = false;
  std::set<std::shared_ptr<HealthWatch>> watches_;
};

// A Health.Watch stream. A slow reader may miss changes, but always gets the latest state.
class HealthWatch final : public GrpcCall {
 public:
  HealthWatch(CallEnvironment& environment, std::shared_ptr<GrpcWire> wire, Health& health)
      : GrpcCall(environment, std::move(wire)), health_(health) {}

  void SendIfChanged();

 private:
  void Begin() override { ReadInTime(); }
  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnGone() override { health_.Remove(Self()); }

  std::shared_ptr<HealthWatch> Self() {
    return std::static_pointer_cast<HealthWatch>(shared_from_this());
  }

  Health& health_;
  grpc::health::v1::HealthCheckRequest request_;
  Health::Response sent_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_GRPC_HEALTH_H_
