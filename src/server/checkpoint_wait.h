// The reply to GET /write-checkpoint.json, which waits for replication to pass the moment of the request.
#pragma once

#include <future>
#include <optional>

#include "server/exchange.h"
#include "server/http.h"
#include "sync/checkpoint_watch.h"

namespace sakia {

class CheckpointWait final : public Exchange {
 public:
  CheckpointWait(SyncBackend& backend, const ClientId& client, const Framing& framing, Time now,
                 const Wakers& wakers);

  Then Pull(std::string& input, Time now, Outbox& out) override;
  Time due() const override { return due_; }

 private:
  Result<std::optional<OpId>> Poll(Time now);

  const Framing framing_;
  const Time due_;
  std::future<Status> saved_;  // Valid until the write checkpoint has been saved.
  CheckpointWatch watch_;
};

}  // namespace sakia
