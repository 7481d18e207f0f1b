// The key under which a source row is stored.
#pragma once

#include <array>
#include <string_view>

#include "base/arena.h"

namespace sakia {

// A copy in `arena` of the source's key. A UUID, which most keys are, is packed into 17 bytes, and a long key
// is cut short and given a digest.
std::string_view StoredRowKey(std::string_view source_key, Arena& arena);

using UuidText = std::array<char, 36>;

// A stored key, with a UUID spelled out again in `buffer`.
std::string_view RowKeyText(std::string_view stored_key, UuidText& buffer);

}  // namespace sakia
