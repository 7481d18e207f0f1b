#include "replicate/lease.h"

namespace sakia {

Result<std::unique_ptr<Lease>> Lease::Acquire(Store& store, StreamId stream, Claim claim) {
  SAKIA_ASSIGN(const Fence fence, store.AcquireLease(stream, kDuration, claim));
  return std::unique_ptr<Lease>(new Lease(store, fence));
}

Lease::Lease(Store& store, const Fence& fence)
    : store_(store), fence_(fence), renewer_([this](const std::stop_token& stop) {
        // Several tries fit in one lease, so a short outage of the store does not cost it.
        while (SleepFor(kDuration / 4, stop)) {
          if (store_.RenewLease(fence_, kDuration).code() == Code::kFenced) lost_.request_stop();
        }
      }) {}

Lease::~Lease() {
  renewer_ = {};
  // If this fails, the next holder waits for the lease to run out.
  std::ignore = store_.RenewLease(fence_, Duration::zero());
}

}  // namespace sakia
