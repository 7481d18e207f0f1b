#include "server/api_error.h"

#include "base/json_writer.h"
#include "base/log.h"
#include "base/metrics.h"
#include "server/throttle.h"

namespace sakia {

ApiError ApiError::BadRequest(std::string description, int status) {
  Count(Counter::kRequestErrors);
  return {status, "PSYNC_S2001", std::move(description)};
}

ApiError ApiError::Invalid(const Status& status) {
  return BadRequest(fmt::format("Invalid request: {}.", status.message()));
}

ApiError ApiError::NoRoute() {
  Count(Counter::kRequestErrors);
  return {404, "PSYNC_S2002", "No route has this method and path."};
}

ApiError ApiError::Busy(std::string_view description) {
  Count(Counter::kCapacityErrors);
  return {429, "PSYNC_S2304", fmt::format("{} Try again shortly.", description)};
}

ApiError ApiError::Internal(std::string_view action, const Status& status) {
  if (status.code() == Code::kCancelled) return {503, "PSYNC_S2003", "The server is shutting down."};
  Count(Counter::kServingErrors);
  static Throttle throttle;
  if (throttle.Allow()) LogError("cannot {}: {}", action, status.message());
  if (status.code() == Code::kLimit) return {500, "PSYNC_S2305", std::string(status.message())};
  return {500, "PSYNC_S2001", fmt::format("Cannot {}. The server's log has the cause.", action)};
}

std::string_view ApiError::name() const {
  if (status == 400) return "ValidationError";
  return status == 401 ? "AuthorizationError" : "ServiceError";
}

std::string ApiError::ToJson() const {
  return fmt::format(R"({{"error":{{"code":"{}","status":{},"description":{},"name":"{}"}}}})", code, status,
                     JsonString(description), name());
}

}  // namespace sakia
