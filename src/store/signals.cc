#include "store/signals.h"

#include "base/alerts.h"
#include "base/log.h"
#include "store/adapter.h"

namespace sakia {

void Signals::Listen(StoreListener* listener) {
  thread_ = {};
  listener_ = listener;
  if (listener == nullptr) return;
  // Subscribes before returning, so that there is nothing to have missed.
  std::unique_ptr<SignalFeed> feed;
  if (auto opened = is_wanted_() ? subscribe_({}) : nullptr; opened.ok()) feed = *std::move(opened);
  thread_ = std::jthread([this, feed = std::move(feed)](const std::stop_token& stop) mutable {
    Follow(feed ? std::move(feed) : AwaitFeed(stop), stop);
  });
}

std::unique_ptr<SignalFeed> Signals::AwaitFeed(const std::stop_token& stop) {
  Alerts alerts;
  while (SleepFor(std::chrono::milliseconds(250), stop)) {
    if (!is_wanted_()) continue;
    Result<std::unique_ptr<SignalFeed>> feed = subscribe_(stop);
    if (feed.ok()) {
      listener_->OnReconnect();
      return *std::move(feed);
    }
    if (!stop.stop_requested())
      alerts.Set(LogLevel::kWarning,
                 fmt::format("cannot follow the storage's changes: {}", feed.status().message()));
  }
  return nullptr;
}

void Signals::Follow(std::unique_ptr<SignalFeed> feed, const std::stop_token& stop) {
  while (feed) {
    const Status failure = Relay(*feed, stop);
    if (stop.stop_requested()) return;
    LogWarning("lost the storage's change signal, and polling until it is back: {}", failure.message());
    feed = AwaitFeed(stop);
    if (feed) LogInfo("the storage's change signal is back");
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
