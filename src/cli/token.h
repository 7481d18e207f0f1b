// `sakia token`: development JWTs.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/status.h"
#include "server/jwt.h"

namespace sakia {

struct TokenOptions {
  std::string subject;  // If empty, the one in `claims`, or else "dev".
  std::string claims = "{}";
  std::chrono::seconds lifetime{3600};
};

// With a `sub`.
Result<Json> ClaimsOf(const TokenOptions& options);

// Signed with the first shared secret in `auth`.
Result<std::string> MakeToken(const AuthOptions& auth, const TokenOptions& options);

// For an option whose value is a JSON object. An error names `flag`.
Result<Json> ParseObjectFlag(std::string_view flag, std::string_view text);

}  // namespace sakia
