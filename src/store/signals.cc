#include "store/signals.h"

#include "base/log.h"
#include "store/adapter.h"

namespace sakia {

void Signals::Listen(StoreListener* listener) {
  thread_ = {};
  listener_ = listener;
  if (listener == nullptr) return;
  // Subscribes before returning, so that there is nothing to have missed.
  thread_ = std::jthread(
      [this, feed = subscribe_({})](const std::stop_token& stop) mutable { Follow(std::move(feed), stop); });
}

void Signals::Follow(Result<std::unique_ptr<SignalFeed>> feed, const std::stop_token& stop) {
  while (true) {
    const Status failure = feed.ok() ? Relay(**feed, stop) : feed.status();
    if (stop.stop_requested()) return;
    LogWarning("lost the storage's change signal, and polling until it is back: {}", failure.message());
    do {
      if (!SleepFor(std::chrono::milliseconds(500), stop)) return;
      feed = subscribe_(stop);
    } while (!feed.ok());
    LogInfo("the storage's change signal is back");
    listener_->OnReconnect();
  }
}

Status Signals::Relay(SignalFeed& feed, const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    SAKIA_ASSIGN(const std::vector<SignalFeed::Signal> signals, feed.Next(stop));
    bool committed = false;
    std::vector<ClientId> clients;
    for (const auto& [stamp, client] : signals) {
      if (stamp >> 32 == origin_) continue;
      if (client) clients.push_back(*client);
      committed = committed || !client;
    }
    if (!clients.empty()) listener_->OnWriteCheckpoints(clients);
    if (committed) listener_->OnCheckpoint();
  }
  return {};
}

void Signals::Committed(const Commit& commit) const {
  if (listener_ != nullptr) listener_->OnCommit(commit);
}

void Signals::Saved(std::span<const WriteCheckpointRequest> requests) const {
  if (listener_ != nullptr) listener_->OnWriteCheckpoints(ClientsOf(requests));
}

}  // namespace sakia
