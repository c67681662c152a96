#include "engine/opencl/transfer_buffer.h"

#include <algorithm>
#include <memory>

#include "engine/base/file.h"
#include "tests/support/graphs.h"
#include "tests/support/stand_ins.h"

namespace {
int writes_to_fail = 0;
size_t bytes_written = 0;
}  // namespace

// A stand-in for a driver whose uploads fail. It takes the place of the ICD loader's function.
cl_int clEnqueueWriteBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_write,
                            size_t offset, size_t size, const void* ptr,
                            cl_uint num_events_in_wait_list, const cl_event* event_wait_list,
                            cl_event* event) {
  if (writes_to_fail > 0) {
    --writes_to_fail;
    return CL_OUT_OF_RESOURCES;
  }
  bytes_written += size;
  return inferry::Real(clEnqueueWriteBuffer, "clEnqueueWriteBuffer")(
      command_queue, buffer, blocking_write, offset, size, ptr, num_events_in_wait_list,
      event_wait_list, event);
}

namespace inferry {
namespace {

constexpr size_t kBytes = 64 << 10;

// A batch whose outputs are its inputs, as the device has them.
class Echo {
 public:
  explicit Echo(Device& device)
      : device_(device), transfer_(Must(TransferBuffer::Create(device, memory_.bytes()))) {}

  TransferBuffer& transfer() { return *transfer_; }

  void Fill(int value) {
    std::ranges::fill(memory_.bytes().first(kBytes), static_cast<std::byte>(value));
  }

  absl::StatusOr<Timings> Run(absl::FunctionRef<void()> meanwhile) {
    return transfer_->RoundTrip(kBytes, 2 * kBytes, [&] {
      meanwhile();
      return ClStatus(clEnqueueCopyBuffer(device_.queue(), transfer_->get(), transfer_->get(), 0,
                                          kBytes, kBytes, 0, nullptr, nullptr),
                      "clEnqueueCopyBuffer");
    });
  }
  absl::StatusOr<Timings> Run() {
    return Run([] {});
  }

  bool Gave(int value) const {
    return std::ranges::count(memory_.bytes().subspan(kBytes, kBytes),
                              static_cast<std::byte>(value)) == kBytes;
  }

 private:
  Device& device_;
  Mapping memory_ = Must(Mapping::Anonymous(2 * kBytes));
  std::unique_ptr<TransferBuffer> transfer_;
};

TEST(Transfers, EachBatchGetsItsOwnInputsInBothModes) {
  for (const TransferMode mode : {TransferMode::kMap, TransferMode::kCopy}) {
    const auto device = OpenTestDevice(TestDevice(), mode);
    Echo echo(*device);
    EXPECT_EQ(echo.transfer().is_pinned(), mode == TransferMode::kCopy);
    for (int value = 1; value < 4; ++value) {
      echo.Fill(value);
      if (value == 2) echo.transfer().SendAhead(kBytes);
      EXPECT_EQ(echo.transfer().has_sent_ahead(), value == 2 && mode == TransferMode::kCopy);
      Must(echo.Run());
      EXPECT_TRUE(echo.Gave(value));
    }
  }
}

// Its driver would copy all of a buffer that lies over the host's memory.
TEST(Transfers, AMaliGetsOnlyTheBytesOfItsBatch) {
  FoundDevice mali = TestDevice();
  mali.info.name = "Mali-G610 r0p0";
  mali.info.shares_host_memory = true;
  const auto device = OpenTestDevice(mali);
  Echo echo(*device);
  EXPECT_FALSE(echo.transfer().is_pinned());
  echo.Fill(7);
  bytes_written = 0;
  Must(echo.Run());
  EXPECT_TRUE(echo.Gave(7));
  EXPECT_EQ(bytes_written, kBytes);
}

TEST(Transfers, TheNextBatchArrivesWhileThisOneHoldsTheDevice) {
  const auto device = OpenTestDevice(TestDevice(), TransferMode::kCopy);
  Echo first(*device);
  Echo second(*device);
  first.Fill(1);
  second.Fill(2);
  Must(first.Run([&] {
    // An upload that queued behind the batch would never end.
    const ClEvent gate(clCreateUserEvent(device->context(), nullptr));
    cl_event raw = gate.get();
    ASSERT_EQ(clEnqueueBarrierWithWaitList(device->queue(), 1, &raw, nullptr), CL_SUCCESS);
    second.transfer().SendAhead(kBytes);
    clSetUserEventStatus(raw, CL_COMPLETE);
  }));
  EXPECT_TRUE(first.Gave(1));

  second.Fill(3);  // Too late.
  EXPECT_GT(Must(second.Run()).h2d_ns, 0);
  EXPECT_TRUE(second.Gave(2));
}

TEST(Transfers, WhatWasSentAheadIsNotUsedIfItIsShortOrForgotten) {
  const auto device = OpenTestDevice(TestDevice(), TransferMode::kCopy);
  Echo echo(*device);
  int value = 0;
  for (const size_t sent : {kBytes / 2, kBytes, 3 * kBytes}) {
    echo.transfer().SendAhead(sent);
    if (sent == kBytes) echo.transfer().ForgetSentAhead();
    echo.Fill(++value);
    Must(echo.Run());
    EXPECT_TRUE(echo.Gave(value));
  }
}

TEST(Transfers, AnEarlyUploadThatFailsIsRepeatedAndHarmsNoOtherBatch) {
  const auto device = OpenTestDevice(TestDevice(), TransferMode::kCopy);
  Echo first(*device);
  Echo second(*device);
  for (const int failures : {2, 1}) {
    first.Fill(failures);
    second.Fill(10 + failures);
    Must(first.Run([&] {
      writes_to_fail = failures;
      second.transfer().SendAhead(kBytes);
    }));
    EXPECT_TRUE(first.Gave(failures));
    EXPECT_EQ(second.Run().ok(), failures == 1);
    EXPECT_EQ(second.Gave(10 + failures), failures == 1);
  }
}

}  // namespace
}  // namespace inferry
