// Holds a stream's lease.
#pragma once

#include <memory>
#include <thread>

#include "base/status.h"
#include "store/store.h"

namespace sakia {

// Renews on a thread of its own, since a job may wait on its source for long, and releases on destruction.
// Holding this object proves nothing: only the store, given fence(), knows whether the lease is still ours.
class Lease {
 public:
  static constexpr Duration kDuration = std::chrono::seconds(10);

  // kFenced while another job holds it.
  static Result<std::unique_ptr<Lease>> Acquire(Store& store, StreamId stream,
                                                Claim claim = Claim::kOnceFree);
  ~Lease();

  const Fence& fence() const { return fence_; }
  // Requested once a renewal finds that another job has taken over.
  std::stop_token lost() const { return lost_.get_token(); }

 private:
  Lease(Store& store, const Fence& fence);

  Store& store_;
  const Fence fence_;
  std::stop_source lost_;
  std::jthread renewer_;
};

}  // namespace sakia
