// MySQL's binary form of JSON, which the binlog holds.
#pragma once

#include <string>
#include <string_view>

namespace sakia::mysql {

// Appends the text that the server would print. False if `bytes` are malformed.
bool AppendBinaryJson(std::string& out, std::string_view bytes);

}  // namespace sakia::mysql
