// Numbers as MySQL's binary formats have them.
#pragma once

#include <ranges>

#include "base/bytes.h"

namespace sakia::mysql {

// These take eight bytes at most.
inline uint64_t BigEndian(std::string_view bytes) {
  uint64_t number = 0;
  for (const uint8_t byte : bytes) number = number << 8 | byte;
  return number;
}

inline uint64_t LittleEndian(std::string_view bytes) {
  uint64_t number = 0;
  for (const uint8_t byte : std::views::reverse(bytes)) number = number << 8 | byte;
  return number;
}

// Requires at least one byte.
inline int64_t SignedLittleEndian(std::string_view bytes) {
  const size_t spare = 64 - (8 * bytes.size());
  return static_cast<int64_t>(LittleEndian(bytes) << spare) >> spare;
}

inline uint64_t ReadLittle(ByteReader& in, size_t size) { return LittleEndian(in.Bytes(size)); }

// A "length-encoded integer".
inline uint64_t ReadPacked(ByteReader& in) {
  const auto first = in.Fixed<uint8_t>();
  if (first < 0xfc) return first;
  return ReadLittle(in, first == 0xfe ? 8 : first - 0xfa);
}

inline void AppendLittle(std::string& out, uint64_t number, size_t size) {
  for (; size > 0; --size, number >>= 8) out.push_back(static_cast<char>(number));
}

}  // namespace sakia::mysql
