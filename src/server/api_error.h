// A refusal as clients see it, whatever the transport.
#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "base/status.h"

namespace sakia {

// Its factories also count the refusal.
struct ApiError {
  // PSYNC_S2001, with a 4xx status.
  static ApiError BadRequest(std::string description, int status = 400);
  // The same, for a message that continues "Invalid request: ".
  static ApiError Invalid(const Status& status);
  static ApiError NoRoute();
  // 429. `description` says what there is too much of.
  static ApiError Busy(std::string_view description);
  // For a failure behind the server. Only a passed limit is described; the rest is logged with `action`.
  static ApiError Internal(std::string_view action, const Status& status);

  std::string_view name() const;
  // {"error": {...}}
  std::string ToJson() const;

  int status = 500;       // HTTP's.
  std::string_view code;  // A literal such as "PSYNC_S2101". SDKs and operators' alerts match on these.
  std::string description;
};

template <typename T>
using OrApiError = std::variant<T, ApiError>;

}  // namespace sakia
