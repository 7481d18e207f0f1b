#include "base/bytes.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <algorithm>

namespace sakia {
namespace {

const unsigned char* Unsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

unsigned char* Writable(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

}  // namespace

std::string Hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string digits(2 * bytes.size(), '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    digits[2 * i] = kDigits[Unsigned(bytes)[i] >> 4];
    digits[(2 * i) + 1] = kDigits[Unsigned(bytes)[i] & 15];
  }
  return digits;
}

std::optional<std::string> FromHex(std::string_view digits) {
  if (digits.size() % 2 != 0) return std::nullopt;
  std::string bytes(digits.size() / 2, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    const int high = OPENSSL_hexchar2int(Unsigned(digits)[2 * i]);
    const int low = OPENSSL_hexchar2int(Unsigned(digits)[(2 * i) + 1]);
    if (high < 0 || low < 0) return std::nullopt;
    bytes[i] = static_cast<char>(high << 4 | low);
  }
  return bytes;
}

std::string Base64(std::string_view bytes) {
  std::string text(((bytes.size() + 2) / 3 * 4) + 1, '\0');
  text.resize(EVP_EncodeBlock(Writable(text), Unsigned(bytes), static_cast<int>(bytes.size())));
  return text;
}

std::string Base64Url(std::string_view bytes) {
  std::string text = Base64(bytes);
  std::erase(text, '=');
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

std::optional<std::string> FromBase64(std::string_view text) {
  std::string standard(text);
  std::erase_if(standard, [](char c) { return c == '\n' || c == '\r'; });
  standard.erase(standard.find_last_not_of('=') + 1);
  if (standard.size() % 4 == 1 || standard.find('=') != std::string::npos) return std::nullopt;
  std::ranges::replace(standard, '-', '+');
  std::ranges::replace(standard, '_', '/');
  const size_t size = standard.size() * 3 / 4;
  standard.resize((standard.size() + 3) / 4 * 4, '=');
  std::string bytes(standard.size() / 4 * 3, '\0');
  const int decoded = EVP_DecodeBlock(Writable(bytes), Unsigned(standard), static_cast<int>(standard.size()));
  if (decoded != static_cast<int>(bytes.size())) return std::nullopt;
  bytes.resize(size);
  return bytes;
}

}  // namespace sakia
