// Time. Whatever decides by the time takes a Clock, so that tests can move it.
#pragma once

#include <atomic>
#include <chrono>
#include <stop_token>
#include <string>

namespace sakia {

using Duration = std::chrono::milliseconds;
using Time = std::chrono::sys_time<Duration>;

// For measuring only. Nothing is decided by it.
using PreciseTime = std::chrono::sys_time<std::chrono::microseconds>;
inline PreciseTime PreciseNow() {
  return std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
}

inline double Seconds(std::chrono::duration<double> duration) { return duration.count(); }

// As 2031-07-04T10:00:00.500Z.
std::string IsoTime(Time time);

// Safe to share between threads.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual Time Now() const = 0;
};

const Clock& SystemClock();

class ManualClock final : public Clock {
 public:
  Time Now() const override { return now_; }
  void Advance(Duration by) { now_ = now_.load() + by; }

 private:
  std::atomic<Time> now_{Time(std::chrono::seconds(1'800'000'000))};
};

// Sleeps in real time. Returns false, at once, if a stop is requested.
bool SleepFor(Duration duration, const std::stop_token& stop);

}  // namespace sakia
