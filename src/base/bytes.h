// Binary and textual encodings of bytes.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sakia {

// Big-endian, so that keys sort by number.
template <std::unsigned_integral T>
void AppendFixed(std::string& out, T number) {
  std::array<char, sizeof(T)> bytes{};
#pragma GCC unroll 8
  for (size_t i = 0; i < sizeof(T); ++i) bytes[i] = static_cast<char>(number >> (8 * (sizeof(T) - 1 - i)));
  out.append(bytes.data(), bytes.size());
}

// LEB128.
inline void AppendVarint(std::string& out, uint64_t number) {
  for (; number >= 0x80; number >>= 7) out.push_back(static_cast<char>(number | 0x80));
  out.push_back(static_cast<char>(number));
}

// A varint length, then the bytes.
inline void AppendSized(std::string& out, std::string_view bytes) {
  AppendVarint(out, bytes.size());
  out.append(bytes);
}

// Reads what the Append functions wrote. Past the end it yields zeros and empty strings and ok() turns false,
// so a decoder checks once, at its end, and in any loop whose count came from the input.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  bool empty() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::string_view Bytes(size_t size) {
    if (size > rest_.size()) {
      Fail();
      return {};
    }
    const std::string_view bytes(rest_.data(), size);
    rest_.remove_prefix(size);
    return bytes;
  }

  template <std::unsigned_integral T>
  T Fixed() {
    const std::string_view bytes = Bytes(sizeof(T));
    if (bytes.empty()) return 0;
    uint64_t number = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < sizeof(T); ++i) number = number << 8 | static_cast<uint8_t>(bytes[i]);
    return static_cast<T>(number);
  }

  uint64_t Varint() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = Fixed<uint8_t>();
      number |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return number;
    }
    Fail();
    return 0;
  }

  std::string_view Sized() { return Bytes(Varint()); }

  // For a decoder that has read something impossible.
  void Fail() {
    ok_ = false;
    rest_ = {};
  }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

// Lower case.
std::string Hex(std::string_view bytes);
// Either case; nothing unless `digits` is whole pairs of hex digits.
std::optional<std::string> FromHex(std::string_view digits);

// The standard alphabet, padded.
std::string Base64(std::string_view bytes);
// The URL alphabet, unpadded.
std::string Base64Url(std::string_view bytes);
// Either alphabet, padded or not; line breaks are skipped.
std::optional<std::string> FromBase64(std::string_view text);

}  // namespace sakia
