#include "source/mysql/binary_json.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <map>

#include "base/json_writer.h"
#include "source/mysql/cells.h"
#include "source/mysql/wire.h"

namespace sakia::mysql {
namespace {

enum class Tag : uint8_t {
  kSmallObject = 0,
  kLargeObject = 1,
  kSmallArray = 2,
  kLargeArray = 3,
  kLiteral = 4,
  kInt16 = 5,
  kUint16 = 6,
  kInt32 = 7,
  kUint32 = 8,
  kInt64 = 9,
  kUint64 = 10,
  kDouble = 11,
  kString = 12,
  kOpaque = 15,
};

// The server's limit is 100.
constexpr int kMaxDepth = 150;

// The shortest digits, with an exponent only far from one, and never looking like an integer.
void AppendDouble(std::string& out, double number) {
  constexpr int kPlainDigits = 15;
  std::array<char, 64> buffer{};
  const auto print = [&](std::chars_format format) {
    return std::string_view(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number, format).ptr);
  };
  const std::string_view scientific = print(std::chars_format::scientific);
  const std::string_view mantissa = scientific.substr(0, scientific.find('e'));
  int exponent = 0;
  std::from_chars(scientific.begin() + scientific.find_last_of("e+") + 1, scientific.end(), exponent);
  const auto digits = std::ranges::count_if(mantissa, [](char c) { return c >= '0' && c <= '9'; });
  if (exponent < -kPlainDigits || (exponent >= kPlainDigits && digits <= exponent + 1)) {
    AppendInteger(out.append(mantissa).append("e"), exponent);
    return;
  }
  const std::string_view plain = print(std::chars_format::fixed);
  out.append(plain).append(plain.find('.') == std::string_view::npos ? ".0" : "");
}

class Printer {
 public:
  // Parts could overlap, so the work is bounded by what a well-formed value of this size could need.
  Printer(std::string& out, size_t size) : out_(out), limit_(out.size() + (16 * size) + 64) {}

  bool Print(Tag tag, std::string_view bytes, int depth) {
    if (depth > kMaxDepth || out_.size() > limit_) return false;
    ByteReader in(bytes);
    switch (tag) {
      case Tag::kSmallObject:
      case Tag::kLargeObject:
      case Tag::kSmallArray:
      case Tag::kLargeArray:
        return PrintContainer(tag, bytes, depth);
      case Tag::kLiteral:
        out_ += std::array{"null", "true", "false"}.at(in.Fixed<uint8_t>() % 3);
        break;
      case Tag::kInt16:
      case Tag::kInt32:
      case Tag::kInt64:
        if (const std::string_view number = in.Bytes(WidthOf(tag)); in.ok())
          AppendInteger(out_, SignedLittleEndian(number));
        break;
      case Tag::kUint16:
      case Tag::kUint32:
      case Tag::kUint64:
        out_ += std::to_string(ReadLittle(in, WidthOf(tag)));
        break;
      case Tag::kDouble: {
        const auto number = std::bit_cast<double>(ReadLittle(in, sizeof(double)));
        if (!std::isfinite(number)) return false;
        AppendDouble(out_, number);
        break;
      }
      case Tag::kString:
        AppendJsonString(out_, in.Sized());
        break;
      case Tag::kOpaque: {
        const auto type = in.Fixed<uint8_t>();
        return PrintOpaque(type, in.Sized()) && in.ok();
      }
      default:
        return false;
    }
    return in.ok();
  }

 private:
  // Of an integer. Their tags come in pairs, each twice as wide as the last.
  static size_t WidthOf(Tag tag) {
    return size_t{2} << ((static_cast<int>(tag) - static_cast<int>(Tag::kInt16)) / 2);
  }

  // A count and a size; for an object, each key's place and length; each value's tag, and its place or, if it
  // fits there, itself.
  bool PrintContainer(Tag tag, std::string_view bytes, int depth) {
    const bool is_object = tag == Tag::kSmallObject || tag == Tag::kLargeObject;
    const size_t width = tag == Tag::kSmallObject || tag == Tag::kSmallArray ? 2 : 4;
    ByteReader values(bytes);
    const uint64_t count = ReadLittle(values, width);
    values.Bytes(width);
    ByteReader keys(values.Bytes(is_object ? count * (width + 2) : 0));
    const auto from = [&](uint64_t place) { return bytes.substr(std::min(place, bytes.size())); };

    out_ += is_object ? '{' : '[';
    for (uint64_t i = 0; i < count && values.ok(); ++i) {
      if (i > 0) out_ += ", ";
      if (is_object) {
        const std::string_view key = from(ReadLittle(keys, width));
        AppendJsonString(out_, key.substr(0, ReadLittle(keys, 2)));
        out_ += ": ";
      }
      const auto inner = static_cast<Tag>(values.Fixed<uint8_t>());
      const std::string_view entry = values.Bytes(width);
      const bool in_entry = inner == Tag::kLiteral ||
                            (inner >= Tag::kInt16 && inner <= Tag::kUint64 && WidthOf(inner) <= width);
      if (!Print(inner, in_entry ? entry : from(LittleEndian(entry)), depth + 1)) return false;
    }
    out_ += is_object ? '}' : ']';
    return values.ok();
  }

  // A value of an SQL type, by the number that the client protocol has for it.
  bool PrintOpaque(uint8_t type, std::string_view bytes) {
    constexpr size_t kBase64Line = 76;
    static const std::map<uint8_t, Type> kTemporal = {
        {7, Type::kDateTime}, {10, Type::kDate}, {11, Type::kTime}, {12, Type::kDateTime}};
    if (static_cast<Type>(type) == Type::kDecimal) {
      ByteReader in(bytes);
      const auto precision = in.Fixed<uint8_t>();
      const auto scale = in.Fixed<uint8_t>();
      return AppendDecimal(out_, in.rest(), precision, scale);
    }
    std::string text;
    if (const auto temporal = kTemporal.find(type); temporal != kTemporal.end()) {
      if (bytes.size() != sizeof(int64_t)) return false;
      AppendTemporal(text, temporal->second, SignedLittleEndian(bytes), 6);
    } else {
      text = fmt::format("base64:type{}:", type);
      const std::string digits = Base64(bytes);
      for (size_t at = 0; at < digits.size(); at += kBase64Line)
        text.append(at == 0 ? "" : "\n").append(digits, at, kBase64Line);
    }
    AppendJsonString(out_, text);
    return true;
  }

  std::string& out_;
  const size_t limit_;
};

}  // namespace

bool AppendBinaryJson(std::string& out, std::string_view bytes) {
  // As a NOT NULL column has it in rows from before the column was added.
  if (bytes.empty()) bytes = {"\4\0", 2};
  return Printer(out, bytes.size()).Print(static_cast<Tag>(bytes.front()), bytes.substr(1), 0);
}

}  // namespace sakia::mysql
