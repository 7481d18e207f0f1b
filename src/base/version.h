#pragma once

#include <string_view>

namespace sakia {

// CMakeLists.txt reads this line.
inline constexpr std::string_view kVersion = "0.3.0";

}  // namespace sakia
