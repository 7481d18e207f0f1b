#include "replicate/row_key.h"

#include <string>

#include "store/records.h"

namespace sakia {
namespace {

// Begins a packed UUID, and no text.
constexpr char kUuidMark = '\xff';
constexpr std::string_view kDigits = "0123456789abcdef";
constexpr std::array<uint8_t, 4> kDashes = {8, 13, 18, 23};
// Where each byte's two digits are.
constexpr std::array<uint8_t, 16> kPairs = {0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34};

using PackedUuid = std::array<char, 1 + kPairs.size()>;

// Gives some number for any character.
int DigitOf(uint8_t c) { return (c & 0xf) + (9 * (c >> 6)); }

}  // namespace

std::string_view StoredRowKey(std::string_view source_key, Arena& arena) {
  if (UuidText text; source_key.size() == text.size()) {
    PackedUuid packed = {kUuidMark};
    for (size_t i = 0; i < kPairs.size(); ++i)
      packed[i + 1] =
          static_cast<char>(DigitOf(source_key[kPairs[i]]) << 4 | DigitOf(source_key[kPairs[i] + 1]));
    const std::string_view key(packed.data(), packed.size());
    if (RowKeyText(key, text) == source_key) return arena.Copy(key);
  }
  if (source_key.size() < RowId::kMaxKeyBytes && !source_key.starts_with(kUuidMark))
    return arena.Copy(source_key);
  // Only these keys have the full length, so none equals another kind.
  constexpr size_t kStart = RowId::kMaxKeyBytes - sizeof(Digest);
  std::string key(source_key.substr(0, kStart));
  key.resize(kStart);
  AppendDigest(key, SecureDigest(source_key));
  return arena.Copy(key);
}

std::string_view RowKeyText(std::string_view stored_key, UuidText& buffer) {
  if (stored_key.size() != sizeof(PackedUuid) || stored_key.front() != kUuidMark) return stored_key;
  for (const uint8_t at : kDashes) buffer[at] = '-';
  for (size_t i = 0; i < kPairs.size(); ++i) {
    const auto byte = static_cast<uint8_t>(stored_key[i + 1]);
    buffer[kPairs[i]] = kDigits[byte >> 4];
    buffer[kPairs[i] + 1] = kDigits[byte & 0xf];
  }
  return {buffer.data(), buffer.size()};
}

}  // namespace sakia
