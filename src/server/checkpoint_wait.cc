#include "server/checkpoint_wait.h"

namespace sakia {

CheckpointWait::CheckpointWait(SyncBackend& backend, const ClientId& client, const Framing& framing, Time now,
                               const Wakers& wakers)
    : framing_(framing),
      due_(now + std::chrono::seconds(50)),
      saved_(IssueThenWake(backend, {client}, wakers.wake_late)),
      watch_(backend.hub, client, wakers.wake) {}

Exchange::Then CheckpointWait::Pull(std::string& /*input*/, Time now, Outbox& out) {
  const Result<std::optional<OpId>> op = Poll(now);
  if (op.ok() && !*op) return Then::kWait;
  PutReply(out,
           op.ok() ? Reply{200, fmt::format(R"({{"data":{{"checkpoint":"{}"}}}})", Number(**op))}
                   : Reply::Of(ApiError::Internal("wait for a checkpoint", op.status())),
           framing_);
  return Then::kFinish;
}

Result<std::optional<OpId>> CheckpointWait::Poll(Time now) {
  if (now >= due_) return Error(Code::kUnavailable, "replication did not catch up in time");
  SAKIA_ASSIGN(const bool saved, HasBeenIssued(saved_));
  return saved ? watch_.Poll() : std::nullopt;
}

}  // namespace sakia
