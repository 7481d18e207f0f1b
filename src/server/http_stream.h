// A sync session as the reply to an HTTP request. No sockets.
#pragma once

#include <cstdint>
#include <functional>

#include "base/clock.h"
#include "server/http.h"
#include "server/router.h"
#include "server/token_timer.h"
#include "sync/session.h"

namespace sakia {

// One thread at a time.
class HttpStream {
 public:
  // What to do once the outbox is empty again.
  enum class Then : uint8_t {
    kPull,
    kWait,    // For `wake`, or until timer().due().
    kFinish,  // The reply is whole.
    kCut,     // Close the connection, so that the client sees a failure.
  };

  // `wake` is as for Session.
  HttpStream(Hub& hub, StreamJob job, const Framing& framing, Time now, std::function<void()> wake);

  // Puts the next bytes of the reply, if any, into the empty `outbox`. The session is asked only if `ready`:
  // at first, after kPull and after a wake.
  Then Pull(bool ready, Time now, Outbox& outbox);

  const TokenTimer& timer() const { return timer_; }

 private:
  Then Fail(const ApiError& error, Outbox& outbox);

  Session session_;
  TokenTimer timer_;
  Framing framing_;
  bool started_ = false;  // Whether the headers are out.
};

}  // namespace sakia
