#include "base/json_writer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

namespace sakia {
namespace {

constexpr bool NeedsEscape(unsigned char c) { return c < 0x20 || c == '"' || c == '\\'; }

char* WriteEscape(char* out, char c) {
  constexpr std::string_view kSpecial = "\"\\\n\t\r\b\f";
  constexpr std::string_view kLetters = "\"\\ntrbf";
  constexpr std::string_view kDigits = "0123456789abcdef";
  *out++ = '\\';
  for (size_t i = 0; i < kSpecial.size(); ++i) {
    if (c != kSpecial[i]) continue;
    *out++ = kLetters[i];
    return out;
  }
  out = std::copy_n("u00", 3, out);
  *out++ = kDigits[c >> 4];
  *out++ = kDigits[c & 15];
  return out;
}

constexpr uint64_t kOnes = 0x0101010101010101;

bool HasByteBelow(uint64_t word, uint8_t limit) {
  return ((word - (kOnes * limit)) & ~word & (kOnes * 0x80)) != 0;
}
bool HasByte(uint64_t word, uint8_t byte) { return HasByteBelow(word ^ (kOnes * byte), 1); }

char* WriteBytewise(char* out, std::string_view text) {
  for (const char c : text) {
    if (NeedsEscape(c)) {
      out = WriteEscape(out, c);
    } else {
      *out++ = c;
    }
  }
  return out;
}

char* WriteEscaped(char* out, std::string_view text) {
  static constexpr auto kWidths = [] {
    std::array<uint8_t, 256> widths{};
    for (size_t c = 0; c < widths.size(); ++c) widths[c] = c == '"' || c == '\\' ? 2 : 1;
    return widths;
  }();
  for (uint64_t word = 0; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    std::memcpy(&word, text.data(), sizeof word);
    if (HasByteBelow(word, 0x20)) {
      out = WriteBytewise(out, text.substr(0, sizeof word));
    } else if (HasByte(word, '"') || HasByte(word, '\\')) {
      // A row sent as a string has a quote every few bytes, so this takes no branch on them.
#pragma GCC unroll 8
      for (size_t i = 0; i < sizeof word; ++i) {
        const char c = text[i];
        *out = '\\';
        out += kWidths[static_cast<uint8_t>(c)];
        out[-1] = c;
      }
    } else {
      std::memcpy(out, &word, sizeof word);
      out += sizeof word;
    }
  }
  return WriteBytewise(out, text);
}

}  // namespace

char* WriteJsonString(char* out, std::string_view text) {
  *out++ = '"';
  out = WriteEscaped(out, text);
  *out++ = '"';
  return out;
}

void AppendJsonString(std::string& out, std::string_view text) {
  constexpr size_t kPiece = 1024;
  std::array<char, JsonStringBound(kPiece)> buffer;  // NOLINT(*-member-init): written before it is read.
  out.push_back('"');
  for (size_t at = 0; at < text.size(); at += kPiece) {
    out.append(buffer.data(), WriteEscaped(buffer.data(), text.substr(at, kPiece)) - buffer.data());
  }
  out.push_back('"');
}

std::string JsonString(std::string_view text) {
  std::string out;
  AppendJsonString(out, text);
  return out;
}

void AppendInteger(std::string& out, int64_t number) {
  std::array<char, 20> digits{};
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr - digits.data());
}

void AppendReal(std::string& out, double number) {
  if (std::isnan(number)) {
    out += "NaN";
    return;
  }
  if (number < 0) out += '-';
  number = std::abs(number);
  if (std::isinf(number)) {
    out += "Infinity";
    return;
  }

  std::array<char, 32> buffer{};
  char* const end = std::to_chars(buffer.begin(), buffer.end(), number, std::chars_format::scientific).ptr;
  char* const e = std::find(buffer.data(), end, 'e');
  int exponent = 0;
  std::from_chars(e + (e[1] == '+' ? 2 : 1), end, exponent);
  if (exponent < -6 || exponent > 20) {
    out.append(buffer.data(), e + 2);
    AppendInteger(out, std::abs(exponent));
    return;
  }

  const std::string_view digits(buffer.data(), std::remove(buffer.data(), e, '.'));
  if (exponent < 0) {
    out.append("0.").append(-exponent - 1, '0').append(digits);
  } else if (const size_t whole = exponent + 1; whole >= digits.size()) {
    out.append(digits).append(whole - digits.size(), '0');
  } else {
    out.append(digits.substr(0, whole)).append(1, '.').append(digits.substr(whole));
  }
}

void AppendJsonReal(std::string& out, double number) {
  if (std::isnan(number)) {
    out += "null";
  } else if (std::isinf(number)) {
    out += number < 0 ? "-9e999" : "9e999";
  } else {
    AppendReal(out, number);
    if (number == std::trunc(number) && std::abs(number) < 1e21) out += ".0";
  }
}

}  // namespace sakia
