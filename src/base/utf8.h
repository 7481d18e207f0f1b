// Checking and repairing UTF-8. A database can hold text that is not.
#pragma once

#include <string_view>

#include "base/arena.h"

namespace sakia {

bool IsUtf8(std::string_view text);

// `text` if it is UTF-8, else a copy with U+FFFD for each broken sequence.
std::string_view RepairUtf8(std::string_view text, Arena& arena);

}  // namespace sakia
