// What a connection needs from the operating system.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "base/descriptor.h"

namespace sakia::postgres {

using Instant = std::chrono::steady_clock::time_point;

inline Instant Now() { return std::chrono::steady_clock::now(); }

// Rounded up, and negative once `deadline` has passed.
inline Duration Until(Instant deadline) { return std::chrono::ceil<Duration>(deadline - Now()); }

// Paces a loop that polls: quick at first, since most waits are short.
class Backoff {
 public:
  void Pause(const std::stop_token& stop) {
    SleepFor(pause_, stop);
    pause_ = std::min(2 * pause_, Duration(100));
  }

 private:
  Duration pause_{1};
};

// For a blocking call that cannot be interrupted: runs it on a thread of its own, and gives up on its result
// after `timeout` or a stop. So `call` must own all that it uses.
template <typename Call>
auto RunAside(Call call, Duration timeout, const std::stop_token& stop) {
  struct Shared {
    std::mutex mutex;
    std::condition_variable_any done;
    std::optional<decltype(call())> result;
  };
  const auto shared = std::make_shared<Shared>();
  std::thread([shared, call = std::move(call)] {
    auto result = call();
    const std::lock_guard lock(shared->mutex);
    shared->result.emplace(std::move(result));
    shared->done.notify_one();
  }).detach();
  std::unique_lock lock(shared->mutex);
  shared->done.wait_for(lock, stop, timeout, [&] { return shared->result.has_value(); });
  return std::move(shared->result);
}

}  // namespace sakia::postgres
