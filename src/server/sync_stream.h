// A sync session for as long as its token lasts, whatever the transport.
#pragma once

#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "server/exchange.h"
#include "server/token_timer.h"
#include "sync/session.h"

namespace sakia {

// One of the `max_streams` places, which both transports share.
class Seat {
 public:
  static OrApiError<std::unique_ptr<Seat>> Take(Services& services);
  ~Seat();
  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;

 private:
  explicit Seat(Services& services);

  Services& services_;
};

// One thread at a time.
class SyncStream {
 public:
  enum class State : uint8_t {
    kMore,   // Pull again once these lines are sent.
    kIdle,   // Pull again after a wake, or at due().
    kEnded,  // Cleanly, after these lines.
  };

  // `request` has no user yet.
  SyncStream(SyncBackend& backend, SyncRequest request, Token token, Time now, const Wakers& wakers);

  // Appends the next lines, if any. After an error there are none, and the stream is finished.
  OrApiError<State> Pull(Time now, std::vector<Line>& lines);

  Encoding encoding() const { return encoding_; }
  Time expires() const { return timer_.expires(); }
  Time due() const { return timer_.due(); }
  // Gives a busy socket a moment to drain and take the last line.
  Time deadline() const { return expires() + std::chrono::seconds(2); }

 private:
  OrApiError<State> Advance(Time now, std::vector<Line>& lines);
  void Welcome(Time now);

  SyncBackend& backend_;
  const Encoding encoding_;
  const ClientId client_;
  const std::function<void()> wake_late_;
  TokenTimer timer_;
  Session session_;
  std::future<Status> welcome_;  // Valid while a newcomer's write checkpoint is being saved.
};

}  // namespace sakia
