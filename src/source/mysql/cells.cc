#include "source/mysql/cells.h"

#include <fmt/compile.h>

#include <algorithm>
#include <array>
#include <bit>

#include "source/mysql/binary_json.h"
#include "source/mysql/wire.h"

namespace sakia::mysql {
namespace {

constexpr size_t kMicrosecondDigits = 6;
constexpr int kFractionBits = 24;

// A decimal is stored in groups of nine digits, with a shorter group at each end.
constexpr size_t kGroupDigits = 9;
constexpr std::array<uint8_t, kGroupDigits + 1> kBytesOfDigits = {0, 1, 1, 2, 2, 3, 3, 4, 4, 4};

size_t BytesOfDigits(size_t digits) {
  return (digits / kGroupDigits * 4) + kBytesOfDigits.at(digits % kGroupDigits);
}
size_t DecimalBytes(size_t precision, size_t scale) {
  return BytesOfDigits(precision - scale) + BytesOfDigits(scale);
}

// Exactly `digits` of them.
void AppendDigits(std::string& out, uint64_t number, size_t digits) {
  out.append(digits, '0');
  for (size_t at = out.size(); digits > 0; --digits, number /= 10)
    out[--at] = static_cast<char>('0' + (number % 10));
}

Layout ReadString(ByteReader& metadata) {
  // The first byte is the true type, but for two bits that a long CHAR borrows for its length.
  const auto first = metadata.Fixed<uint8_t>();
  const uint32_t size = metadata.Fixed<uint8_t>() | (~first & 0x30U) << 4;
  const auto type = static_cast<Type>(first | 0x30);
  if (type == Type::kString) return {type, static_cast<uint8_t>(size > UINT8_MAX ? 2 : 1), size};
  if ((type != Type::kEnum && type != Type::kSet) || size == 0 || size > sizeof(uint64_t)) metadata.Fail();
  return {type, 0, size};
}

Layout ReadTemporal(Type type, uint32_t whole_bytes, ByteReader& metadata) {
  const auto digits = metadata.Fixed<uint8_t>();
  if (digits > kMicrosecondDigits) metadata.Fail();
  return {.type = type, .size = whole_bytes + ((digits + 1) / 2), .scale = digits};
}

// Of a multi-valued index's hidden column, which is logged as JSON.
Layout ReadTypedArray(ByteReader& metadata) {
  const auto element = static_cast<Type>(metadata.Fixed<uint8_t>());
  if (element == Type::kVarchar) metadata.Bytes(3);
  if (element == Type::kDecimal) metadata.Bytes(2);
  if (element == Type::kTime || element == Type::kDateTime || element == Type::kTimestamp) metadata.Bytes(1);
  return {Type::kTypedArray, 4};
}

// Dates and times are big-endian, with the sign bit flipped and up to three bytes of fraction last.
int64_t Packed(const Layout& layout, std::string_view bytes) {
  constexpr std::array<uint64_t, 4> kMicrosecondsPerUnit = {0, 10'000, 100, 1};
  const size_t fraction_bytes = (layout.scale + 1) / 2;
  const uint64_t zero = layout.type == Type::kTimestamp ? 0 : uint64_t{1} << (8 * bytes.size() - 1);
  const uint64_t stored = BigEndian(bytes);
  const uint64_t size = stored < zero ? zero - stored : stored - zero;
  const uint64_t whole = size >> (8 * fraction_bytes);
  const uint64_t fraction =
      (size - (whole << (8 * fraction_bytes))) * kMicrosecondsPerUnit.at(fraction_bytes);
  const auto packed = static_cast<int64_t>(((whole << kFractionBits) + fraction) & INT64_MAX);
  return stored < zero ? -packed : packed;
}

int64_t PackedDate(uint64_t year, uint64_t month, uint64_t day) {
  return static_cast<int64_t>((((year * 13) + month) << 5 | day) << (17 + kFractionBits));
}

// From seconds since 1970, where zero is the zero date.
int64_t FromTimestamp(int64_t packed) {
  using namespace std::chrono;
  if (packed == 0) return 0;
  const sys_seconds time{seconds(packed >> kFractionBits)};
  const year_month_day date(floor<days>(time));
  const hh_mm_ss clock(time - floor<days>(time));
  return PackedDate(static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                    static_cast<unsigned>(date.day())) |
         (clock.hours().count() << 12 | clock.minutes().count() << 6 | clock.seconds().count())
             << kFractionBits |
         (packed & ((1 << kFractionBits) - 1));
}

void AppendNumber(std::string& out, auto number) {
  fmt::format_to(std::back_inserter(out), FMT_COMPILE("{}"), number);
}

}  // namespace

Layout Layout::Read(Type type, ByteReader& metadata) {
  switch (type) {
    case Type::kTiny:
    case Type::kYear:
      return {type, 0, 1};
    case Type::kShort:
      return {type, 0, 2};
    case Type::kInt24:
    case Type::kDate:
      return {type, 0, 3};
    case Type::kLong:
      return {type, 0, 4};
    case Type::kLongLong:
      return {type, 0, 8};
    case Type::kFloat:
    case Type::kDouble:
      metadata.Bytes(1);
      return {type, 0, type == Type::kFloat ? 4U : 8U};
    case Type::kTime:
      return ReadTemporal(type, 3, metadata);
    case Type::kTimestamp:
      return ReadTemporal(type, 4, metadata);
    case Type::kDateTime:
      return ReadTemporal(type, 5, metadata);
    case Type::kBit: {
      const auto odd_bits = metadata.Fixed<uint8_t>();
      return {type, 0, metadata.Fixed<uint8_t>() + (odd_bits == 0 ? 0U : 1U)};
    }
    case Type::kDecimal: {
      const auto precision = metadata.Fixed<uint8_t>();
      const uint8_t scale = std::min(metadata.Fixed<uint8_t>(), precision);
      return {type, 0, static_cast<uint32_t>(DecimalBytes(precision, scale)), precision, scale};
    }
    case Type::kVarchar:
      return {type, static_cast<uint8_t>(ReadLittle(metadata, 2) > UINT8_MAX ? 2 : 1)};
    case Type::kString:
      return ReadString(metadata);
    case Type::kBlob:
    case Type::kGeometry:
    case Type::kJson:
    case Type::kVector:
      return {type, std::clamp<uint8_t>(metadata.Fixed<uint8_t>(), 1, 4)};
    case Type::kTypedArray:
      return ReadTypedArray(metadata);
    default:
      metadata.Fail();
      return {};
  }
}

std::string_view Layout::Take(ByteReader& row) const {
  return row.Bytes(length_bytes == 0 ? size : ReadLittle(row, length_bytes));
}

Cell PrintCell(const Layout& layout, const Field& field, std::string_view bytes, Arena& arena) {
  thread_local std::string text;
  text.clear();
  switch (layout.type) {
    case Type::kFloat:
      AppendNumber(text, double{std::bit_cast<float>(static_cast<uint32_t>(LittleEndian(bytes)))});
      break;
    case Type::kDouble:
      AppendNumber(text, std::bit_cast<double>(LittleEndian(bytes)));
      break;
    case Type::kYear:
      AppendNumber(text, LittleEndian(bytes) == 0 ? 0 : 1900 + LittleEndian(bytes));
      break;
    case Type::kDecimal:
      if (!AppendDecimal(text, bytes, layout.precision, layout.scale)) return std::nullopt;
      break;
    case Type::kDate: {
      const uint64_t date = LittleEndian(bytes);
      AppendTemporal(text, Type::kDate, PackedDate(date >> 9, date >> 5 & 15, date & 31), 0);
      break;
    }
    case Type::kTime:
    case Type::kDateTime:
      AppendTemporal(text, layout.type, Packed(layout, bytes), layout.scale);
      break;
    case Type::kTimestamp:
      AppendTemporal(text, layout.type, FromTimestamp(Packed(layout, bytes)), layout.scale);
      break;
    case Type::kJson:
      if (!AppendBinaryJson(text, bytes)) return std::nullopt;
      break;
    case Type::kString:
      if (!field.is_binary) return bytes;
      text.assign(bytes).resize(layout.size);  // The log leaves its padding out.
      break;
    default:
      if (!field.is_numeric()) return bytes;
      if (field.is_integer() && !field.is_unsigned) {
        AppendNumber(text, SignedLittleEndian(bytes));
      } else {
        AppendNumber(text, LittleEndian(bytes));
      }
  }
  return arena.Copy(text);
}

bool AppendDecimal(std::string& out, std::string_view bytes, size_t precision, size_t scale) {
  if (precision == 0 || scale > precision || bytes.size() != DecimalBytes(precision, scale)) return false;
  // The first bit is set unless it is negative, and then all bits are flipped.
  std::string plain(bytes);
  const bool negative = (plain[0] & 0x80) == 0;
  plain[0] = static_cast<char>(plain[0] ^ 0x80);
  for (char& byte : plain) byte = static_cast<char>(negative ? ~byte : byte);

  ByteReader in(plain);
  const auto take = [&](size_t digits) {
    AppendDigits(out, BigEndian(in.Bytes(kBytesOfDigits.at(digits))), digits);
  };
  if (negative) out += '-';
  const size_t start = out.size();
  out += '0';
  take((precision - scale) % kGroupDigits);
  for (size_t groups = (precision - scale) / kGroupDigits; groups > 0; --groups) take(kGroupDigits);
  out.erase(start, std::min(out.find_first_not_of('0', start), out.size() - 1) - start);
  if (scale > 0) out += '.';
  for (; scale > 0; scale -= std::min(scale, kGroupDigits)) take(std::min(scale, kGroupDigits));
  return true;
}

void AppendTemporal(std::string& out, Type type, int64_t packed, size_t fraction_digits) {
  const uint64_t size = packed < 0 ? -static_cast<uint64_t>(packed) : packed;
  const uint64_t whole = size >> kFractionBits;
  const auto put = [&](uint64_t number, size_t digits, std::string_view after) {
    AppendDigits(out, number, digits);
    out += after;
  };
  if (type != Type::kTime) {
    put((whole >> 22) / 13, 4, "-");
    put((whole >> 22) % 13, 2, "-");
    put(whole >> 17 & 31, 2, type == Type::kDate ? "" : " ");
    if (type == Type::kDate) return;
  }
  if (packed < 0) out += '-';
  const uint64_t hours = whole >> 12 & (type == Type::kTime ? 1023 : 31);
  put(hours, hours > 99 ? 3 : 2, ":");
  put(whole >> 6 & 63, 2, ":");
  put(whole & 63, 2, fraction_digits == 0 ? "" : ".");
  AppendDigits(out, size - (whole << kFractionBits), kMicrosecondDigits);
  out.resize(out.size() - (kMicrosecondDigits - fraction_digits));
}

}  // namespace sakia::mysql
