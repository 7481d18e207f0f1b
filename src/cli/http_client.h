// HTTP requests. The doorway to libcurl.
//
// kUnavailable: the server could not be reached, or the connection broke. kInvalid: a retry would not help.
#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/address_rules.h"
#include "base/clock.h"
#include "base/status.h"

namespace sakia {

struct HttpRequest {
  std::string url;
  std::string token;    // May be empty.
  std::string json;     // Makes it a POST.
  bool direct = false;  // Whether to ignore the proxy variables.
  Duration reply_timeout{};
  Duration silence_timeout{};  // Once the reply has begun. Zero makes `reply_timeout` cover all of it.

  // Each address is checked as its socket is opened, so no name or redirect gets round them. Needs `direct`.
  // kMisconfigured if they allow none.
  AddressRules address_rules;
  bool follows_redirects = false;
  std::stop_token stop;
};

struct HttpReply {
  int status = 0;
  std::string body;
};

// The body may be 1 MiB at most.
Result<HttpReply> Fetch(const HttpRequest& request);

// Hands each line of a 200 reply to `on_line`, in place of keeping the body, until the reply ends or
// `on_line` fails; that error is returned.
Result<HttpReply> FetchLines(const HttpRequest& request,
                             const std::function<Status(std::string_view)>& on_line);

// Where a server that listens on `host` is reached from its own machine.
std::string LocalUrl(std::string host, uint16_t port);

}  // namespace sakia
