// The BSON that older SDKs send over WebSocket. The doorway to libbson for requests.
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace sakia {

// One document, as the JSON that a JavaScript client would have sent in its place. kInvalid if it is damaged,
// nests deeper than JSON may, or holds a type that JSON lacks.
Result<std::string> BsonToJson(std::string_view bson);

}  // namespace sakia
