#include "cli/terminal.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

namespace sakia {

std::string Printable(std::string_view text) {
  std::string safe;
  safe.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < 0x20 || byte == 0x7f) {
      safe += fmt::format("\\u{:04x}", byte);
    } else if (byte == 0xc2 && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80) {
      safe += fmt::format("\\u{:04x}", static_cast<unsigned char>(text[++i]));
    } else {
      safe += text[i];
    }
  }
  return safe;
}

void Tell(std::string_view message) {
  for (size_t start = 0; start < message.size();) {
    const size_t end = std::min(message.find('\n', start), message.size());
    std::fputs(fmt::format("sakia: {}\n", Printable(message.substr(start, end - start))).c_str(), stderr);
    start = end + 1;
  }
}

void Print(Say kind, const std::string& text) {
  if (kind == Say::kResult) {
    fmt::print("{}\n", Printable(text));
  } else {
    Tell(text);
  }
}

}  // namespace sakia
