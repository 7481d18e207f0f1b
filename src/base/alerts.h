// What is wrong in this process right now. The log tells of each problem once; operators' views list it for
// as long as it lasts.
#pragma once

#include <string>
#include <vector>

#include "base/clock.h"
#include "base/log.h"

namespace sakia {

struct Alert {
  LogLevel level = LogLevel::kError;
  std::string message;  // Cause and cure.
  Time since;
};

// The problems of one part of the process. They end with it. Safe to share between threads.
class Alerts {
 public:
  Alerts() = default;
  ~Alerts() { Clear(); }
  Alerts(const Alerts&) = delete;
  Alerts& operator=(const Alerts&) = delete;

  // Replaces what this object held, and logs what is new. Fills in `since`.
  void Set(std::vector<Alert> alerts);
  void Set(LogLevel level, std::string message) { Set({{level, std::move(message)}}); }
  void Clear() { Set({}); }

  // Of every such object: errors first, then the oldest.
  static std::vector<Alert> All();
};

}  // namespace sakia
