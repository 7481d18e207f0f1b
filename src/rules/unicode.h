// Text is held as UTF-8, but queries count and order it in UTF-16 code units.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/arena.h"
#include "base/utf8.h"

namespace sakia::rules {

constexpr char LowerAscii(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }
constexpr char UpperAscii(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 32) : c; }

bool IsHighSurrogate(uint32_t code);
bool IsLowSurrogate(uint32_t code);
// U+FFFD unless `low` is a low surrogate.
uint32_t JoinSurrogates(uint32_t high, uint32_t low);
// U+FFFD for a surrogate or a number past Unicode.
void AppendCodePoint(std::string& out, uint32_t code);

int64_t CountUtf16(std::string_view text);
// Code units [begin, end). Half of a surrogate pair becomes U+FFFD.
std::string_view SliceUtf16(std::string_view text, int64_t begin, int64_t end, Arena& arena);
// Negative, zero or positive.
int CompareUtf16(std::string_view a, std::string_view b);

// The full Unicode mappings, without locale.
std::string_view ToUpper(std::string_view text, Arena& arena);
std::string_view ToLower(std::string_view text, Arena& arena);

}  // namespace sakia::rules
