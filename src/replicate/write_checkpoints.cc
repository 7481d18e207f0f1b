#include "replicate/write_checkpoints.h"

namespace sakia {

WriteCheckpointIssuer::WriteCheckpointIssuer(Store& store, Source& source)
    : store_(store), source_(source), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void WriteCheckpointIssuer::Issue(const WriteCheckpointRequest& request, Done done) {
  std::unique_lock lock(mutex_);
  if (requests_.size() >= kMaxWaiting) {
    lock.unlock();
    done(Error(Code::kLimit, "more than {} write checkpoints are waiting; try again shortly", kMaxWaiting));
    return;
  }
  requests_.push_back(request);
  replies_.push_back(std::move(done));
  arrived_.notify_one();
}

void WriteCheckpointIssuer::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    if (!arrived_.wait(lock, stop, [&] { return !requests_.empty(); })) return;
    const std::vector<WriteCheckpointRequest> requests = std::exchange(requests_, {});
    const std::vector<Done> replies = std::exchange(replies_, {});
    lock.unlock();

    const Result<std::vector<uint64_t>> numbers = IssueWriteCheckpoints(store_, source_, requests);
    for (size_t i = 0; i < replies.size(); ++i) {
      replies[i](numbers.ok() ? Result<uint64_t>((*numbers)[i]) : numbers.status());
    }
  }
}

Result<std::vector<uint64_t>> IssueWriteCheckpoints(Store& store, Source& source,
                                                    std::span<const WriteCheckpointRequest> requests) {
  // A mark has the catalog read, so no checkpoint past this one lacks the DDL that came before the requests.
  SAKIA_TRY(source.Mark());
  SAKIA_ASSIGN(const Position head, source.Head());
  SAKIA_ASSIGN(std::vector<uint64_t> numbers, store.SaveWriteCheckpoints(requests, head));
  // Only now, so that the checkpoint which the mark brings about finds the records.
  SAKIA_TRY(source.Mark());
  return numbers;
}

}  // namespace sakia
