// Issues write checkpoints: the numbers by which a client learns that its own writes have come back to it.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "source/source.h"
#include "store/store.h"

namespace sakia {

// Returns each client's number once that is durable and sure to reach it, with all that the source had
// committed before the call.
Result<std::vector<uint64_t>> IssueWriteCheckpoints(Store& store, Source& source,
                                                    std::span<const WriteCheckpointRequest> requests);

// Requests that arrive while one round is under way share the next: one source position, one write and one
// mark. Safe to share between threads.
class WriteCheckpointIssuer {
 public:
  static constexpr size_t kMaxWaiting = 100'000;

  using Done = std::function<void(Result<uint64_t>)>;

  // The references must outlive it. Requests still waiting at destruction are dropped.
  WriteCheckpointIssuer(Store& store, Source& source);

  // Calls `done` with the client's number, or with kLimit.
  void Issue(const WriteCheckpointRequest& request, Done done);

 private:
  void Run(const std::stop_token& stop);

  Store& store_;
  Source& source_;
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<WriteCheckpointRequest> requests_;
  std::vector<Done> replies_;
  std::jthread thread_;
};

}  // namespace sakia
