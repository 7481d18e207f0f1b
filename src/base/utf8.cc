#include "base/utf8.h"

#include <unicode/utf8.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace sakia {
namespace {

// Moves `at` past one character or broken sequence, and says whether it was a character.
bool Advance(std::string_view text, size_t& at) {
  const auto* const bytes = reinterpret_cast<const uint8_t*>(text.data());
  UChar32 character = 0;
  U8_NEXT(bytes, at, text.size(), character);  // NOLINT: ICU's macro.
  return character >= 0;
}

template <size_t kWords>
bool IsAscii(const char* bytes) {
  uint64_t all = 0;
#pragma GCC unroll 4
  for (size_t i = 0; i < kWords; ++i) {
    uint64_t word = 0;
    std::memcpy(&word, bytes + (8 * i), 8);
    all |= word;
  }
  return (all & 0x8080808080808080) == 0;
}

}  // namespace

bool IsUtf8(std::string_view text) {
  size_t at = 0;
  while (text.size() - at >= 32 && IsAscii<4>(&text[at])) at += 32;
  while (at < text.size()) {
    if (text.size() - at >= 8 && IsAscii<1>(&text[at])) {
      at += 8;
    } else if (!Advance(text, at)) {
      return false;
    }
  }
  return true;
}

std::string_view RepairUtf8(std::string_view text, Arena& arena) {
  if (IsUtf8(text)) return text;
  constexpr std::string_view kReplacement = "\uFFFD";
  char* const start = arena.Allocate(text.size() * kReplacement.size());
  char* out = start;
  for (size_t at = 0; at < text.size();) {
    const size_t from = at;
    out = std::ranges::copy(Advance(text, at) ? text.substr(from, at - from) : kReplacement, out).out;
  }
  return {start, out};
}

}  // namespace sakia
