// Keeps clients from flooding the log.
#pragma once

#include <chrono>
#include <mutex>

namespace sakia {

// Allows a burst of twenty, then one a second. Safe to share between threads.
class Throttle {
 public:
  bool Allow() {
    const auto now = std::chrono::steady_clock::now();
    const std::scoped_lock lock(mutex_);
    if (paid_until_ > now + std::chrono::seconds(19)) return false;
    paid_until_ = std::max(paid_until_, now) + std::chrono::seconds(1);
    return true;
  }

 private:
  std::mutex mutex_;
  std::chrono::steady_clock::time_point paid_until_;
};

}  // namespace sakia
