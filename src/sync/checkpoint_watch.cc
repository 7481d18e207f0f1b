#include "sync/checkpoint_watch.h"

#include "sync/hub.h"

namespace sakia {

struct CheckpointWatch::State {
  Hub& hub;
  ClientId client;
  Hub::Subscription subscription;
  std::optional<Position> wanted;
};

CheckpointWatch::CheckpointWatch(Hub& hub, const ClientId& client, std::function<void()> wake)
    : state_(new State{hub, client, {hub, client, std::move(wake)}}) {}

CheckpointWatch::~CheckpointWatch() = default;

Result<std::optional<OpId>> CheckpointWatch::Poll() {
  auto& [hub, client, subscription, wanted] = *state_;
  if (!wanted) {
    SAKIA_ASSIGN(const auto snapshot, hub.store().Read());
    SAKIA_ASSIGN(const WriteCheckpoint stored, snapshot->WriteCheckpointOf(client));
    wanted = stored.position;
  }
  Changes ignored;
  const std::shared_ptr<const View> view = subscription.Take(ignored);
  if (!view) return std::nullopt;  // The first config to become active wakes every subscription.
  if (view->checkpoint().position >= *wanted) return view->checkpoint().op;
  subscription.AwaitPosition(*wanted);
  return std::nullopt;
}

}  // namespace sakia
