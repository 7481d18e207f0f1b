// A column's text as UTF-8. The copy and the log both give it in the column's own character set.
#pragma once

#include <string>

#include "base/arena.h"

namespace sakia::mysql {

// ICU's name for one of MySQL's. Empty for those that are UTF-8 already.
std::string ConverterFor(const std::string& charset);
bool CanConvert(const std::string& converter);

// Requires CanConvert. Bytes that mean nothing become U+FFFD.
std::string_view ToUtf8(const std::string& converter, std::string_view bytes, Arena& arena);

}  // namespace sakia::mysql
