// A streamed HTTP POST. The doorway to libcurl.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/status.h"

namespace sakia {

struct HttpPost {
  std::string url;
  std::string token;
  std::string json;
  bool direct = false;  // Whether to ignore the proxy variables.
  Duration reply_timeout{};
  Duration silence_timeout{};  // Once the reply has begun.
};

struct HttpOutcome {
  int status = 0;
  std::string body;  // Unless the status is 200. Cut to 64 KiB.
};

// Hands each line of a 200 reply to `on_line`, until the reply ends or `on_line` fails; that error is
// returned. kUnavailable: the server could not be reached, or the connection broke. kInvalid: a retry would
// not help.
Result<HttpOutcome> PostForLines(const HttpPost& post,
                                 const std::function<Status(std::string_view)>& on_line);

}  // namespace sakia
