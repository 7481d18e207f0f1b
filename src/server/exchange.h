// What a connection carries on with after a request, for as long as it takes. No sockets.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <string>

#include "base/clock.h"
#include "server/authenticator.h"
#include "server/outbox.h"
#include "server/router.h"

namespace sakia {

// What all of a server's connections share.
struct Services {
  const Clock& clock;
  Router router;
  Authenticator& authenticator;
  SyncBackend* sync;  // Null if the router has no routes for clients.
  size_t max_streams;
  std::atomic<size_t> streams = 0;
};

// Each has the exchange pulled soon, and is safe from any thread.
struct Wakers {
  std::function<void()> wake;       // Only while the exchange lives.
  std::function<void()> wake_late;  // At any time. It is slower.
};

// Asks for a write checkpoint, and calls `wake_late` once the result is ready.
inline std::future<Status> IssueThenWake(SyncBackend& backend, const WriteCheckpointRequest& request,
                                         std::function<void()> wake_late) {
  const auto saved = std::make_shared<std::promise<Status>>();
  backend.issue(request, [saved, wake_late = std::move(wake_late)](const Result<uint64_t>& number) {
    saved->set_value(number.status());
    wake_late();
  });
  return saved->get_future();
}

// Does not wait. True from then on, and for a future that is not valid.
inline Result<bool> HasBeenIssued(std::future<Status>& issued) {
  if (!issued.valid()) return true;
  if (issued.wait_for(Duration::zero()) != std::future_status::ready) return false;
  SAKIA_TRY(issued.get());
  return true;
}

// One thread at a time.
class Exchange {
 public:
  // What to do once the outbox is empty again.
  enum class Then : uint8_t {
    kPull,
    kWait,    // For a wake, for input, or until due().
    kFinish,  // The reply is whole.
    kClose,   // The connection, too, is at its end.
  };

  virtual ~Exchange() = default;

  // Puts the next bytes, if any, into the empty `out`. Takes what is its own off the front of `input`.
  virtual Then Pull(std::string& input, Time now, Outbox& out) = 0;
  // The server is stopping. `out` is empty.
  virtual void Stop(Outbox& /*out*/) {}

  virtual Time due() const = 0;
  // When to give up on a client that is not reading.
  virtual Time deadline() const { return due(); }
  // Whether the client has shown a valid token.
  virtual bool trusted() const { return true; }
};

}  // namespace sakia
