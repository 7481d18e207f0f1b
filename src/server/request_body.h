// The JSON bodies that clients send. Unknown fields are ignored, and null means absent. kInvalid names the
// field at fault.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/json.h"
#include "sync/session.h"

namespace sakia {

// Bounds the memory that parsing takes. Counted as the commas and opening brackets in the body.
inline constexpr size_t kMaxBodyValues = 1'000'000;

Result<Json> ParseObject(std::string_view body);

// Leaves the user and the claims for the caller to fill.
Result<SyncRequest> ParseSyncRequest(std::string_view body);

// One string, which must be there.
Result<std::string> ParseTextField(std::string_view body, std::string_view field);

struct CheckpointRequest {
  std::string client_id;
  uint64_t number = 0;
};

Result<CheckpointRequest> ParseCheckpointRequest(std::string_view body);

}  // namespace sakia
