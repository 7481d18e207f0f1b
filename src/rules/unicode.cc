#include "rules/unicode.h"

#include <unicode/casemap.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>

namespace sakia::rules {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";

// The code units of the character that starts with this byte.
int UnitsAt(char byte) {
  if ((byte & 0xc0) == 0x80) return 0;
  return static_cast<uint8_t>(byte) >= 0xf0 ? 2 : 1;
}

template <auto kAscii, typename Full>
std::string_view MapCase(std::string_view text, Arena& arena, Full full) {
  if (std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; })) {
    char* const out = arena.Allocate(text.size());
    std::ranges::transform(text, out, kAscii);
    return {out, text.size()};
  }
  const size_t room = std::min<size_t>(3 * text.size(), INT32_MAX);  // No mapping grows more than that.
  char* const out = arena.Allocate(room);
  UErrorCode error = U_ZERO_ERROR;
  const int32_t size =
      full(text.data(), static_cast<int32_t>(text.size()), out, static_cast<int32_t>(room), error);
  return {out, error > U_ZERO_ERROR ? 0 : static_cast<size_t>(size)};
}

}  // namespace

bool IsHighSurrogate(uint32_t code) { return U16_IS_LEAD(code); }
bool IsLowSurrogate(uint32_t code) { return U16_IS_TRAIL(code); }

uint32_t JoinSurrogates(uint32_t high, uint32_t low) {
  return IsLowSurrogate(low) ? U16_GET_SUPPLEMENTARY(high, low) : 0xfffd;
}

void AppendCodePoint(std::string& out, uint32_t code) {
  if (U_IS_SURROGATE(code) || code > 0x10ffff) code = 0xfffd;
  std::array<char, U8_MAX_LENGTH> bytes{};
  size_t size = 0;
  U8_APPEND_UNSAFE(bytes, size, code);  // NOLINT: the findings are in ICU's macro.
  out.append(bytes.data(), size);
}

int64_t CountUtf16(std::string_view text) {
  int64_t units = 0;
  for (const char byte : text) units += UnitsAt(byte);
  return units;
}

std::string_view SliceUtf16(std::string_view text, int64_t begin, int64_t end, Arena& arena) {
  if (begin >= end) return {};
  size_t at = 0;
  int64_t unit = 0;
  const auto advance_to = [&](int64_t target) {
    while (at < text.size() && (unit < target || UnitsAt(text[at]) == 0)) unit += UnitsAt(text[at++]);
    return unit > target;  // Whether the target is inside a pair.
  };
  const bool cut_first = advance_to(begin);
  const size_t from = at;
  const bool cut_last = advance_to(end);
  std::string_view whole = text.substr(from, at - from);
  if (!cut_first && !cut_last) return whole;

  if (cut_last) whole.remove_suffix(std::min<size_t>(whole.size(), U8_MAX_LENGTH));
  char* const start = arena.Allocate(whole.size() + (2 * kReplacement.size()));
  char* out = start;
  if (cut_first) out = std::ranges::copy(kReplacement, out).out;
  out = std::ranges::copy(whole, out).out;
  if (cut_last) out = std::ranges::copy(kReplacement, out).out;
  return {start, out};
}

int CompareUtf16(std::string_view a, std::string_view b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  if (in_a == a.end() || in_b == b.end())
    return static_cast<int>(in_a != a.end()) - static_cast<int>(in_b != b.end());
  // The orders differ only in that U+E000 to U+FFFF come after the surrogate pairs.
  const auto rank = [](uint8_t byte) { return byte == 0xee || byte == 0xef ? byte + 0x20 : byte; };
  return rank(*in_a) - rank(*in_b);
}

std::string_view ToUpper(std::string_view text, Arena& arena) {
  return MapCase<UpperAscii>(text, arena,
                             [](const char* in, int32_t size, char* out, int32_t room, UErrorCode& error) {
                               return icu::CaseMap::utf8ToUpper("", 0, in, size, out, room, nullptr, error);
                             });
}

std::string_view ToLower(std::string_view text, Arena& arena) {
  return MapCase<LowerAscii>(text, arena,
                             [](const char* in, int32_t size, char* out, int32_t room, UErrorCode& error) {
                               return icu::CaseMap::utf8ToLower("", 0, in, size, out, room, nullptr, error);
                             });
}

}  // namespace sakia::rules
