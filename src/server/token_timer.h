// When a stream owes its client a `token_expires_in` line.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

#include "base/clock.h"

namespace sakia {

// One is due every `period`, 20 s before the token expires, and as it expires.
class TokenTimer {
 public:
  TokenTimer(Time now, Time expires, Duration period) : expires_(expires), period_(period) { Schedule(now); }

  Time expires() const { return expires_; }
  Time due() const { return due_; }

  // The seconds to announce, if a line is due. After a zero the stream must end.
  std::optional<int64_t> TakeDue(Time now) {
    if (now < due_) return std::nullopt;
    Schedule(now);
    return std::max<int64_t>(0, std::chrono::ceil<std::chrono::seconds>(expires_ - now).count());
  }

 private:
  void Schedule(Time now) {
    const Time warning = expires_ - std::chrono::seconds(20);
    due_ = std::min(now + period_, now < warning ? warning : expires_);
  }

  Time expires_;
  Duration period_;
  Time due_;
};

}  // namespace sakia
