#include "rules/values.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/json_writer.h"
#include "rules/unicode.h"

namespace sakia::rules {
namespace {

constexpr double kTwoTo63 = 9223372036854775808.0;

template <typename T>
int Order(T a, T b) {
  return static_cast<int>(a > b) - static_cast<int>(a < b);
}

bool FitsInteger(double real) { return real >= -kTwoTo63 && real < kTwoTo63; }

// Exact, though a real cannot hold every integer.
int CompareMixed(int64_t integer, double real) {
  if (!FitsInteger(real)) return real < 0 ? 1 : -1;
  const auto whole = static_cast<int64_t>(real);
  return integer != whole ? Order(integer, whole) : Order(static_cast<double>(whole), real);
}

// Without leading blanks and plus sign, which from_chars does not take.
std::string_view TrimNumber(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n\f\v"), text.size()));
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return text;
}

int64_t ParseInteger(std::string_view text) {
  text = TrimNumber(text);
  int64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc::result_out_of_range)
    return number;
  return text[0] == '-' ? INT64_MIN : INT64_MAX;
}

}  // namespace

int Compare(Value a, Value b) {
  if (a.type() == b.type()) {
    if (a.type() == ValueType::kInteger) return Order(a.integer(), b.integer());
    if (a.type() == ValueType::kReal) return Order(a.real(), b.real());
    return a.type() == ValueType::kText ? CompareUtf16(a.bytes(), b.bytes()) : a.bytes().compare(b.bytes());
  }
  if (a.has_bytes() || b.has_bytes()) return Order(a.type(), b.type());
  return a.type() == ValueType::kInteger ? CompareMixed(a.integer(), b.real())
                                         : -CompareMixed(b.integer(), a.real());
}

bool Equal(Value a, Value b) {
  if (a.has_bytes()) return a.type() == b.type() && a.bytes() == b.bytes();
  return IsComparable(a) && IsComparable(b) && Compare(a, b) == 0;
}

bool IsTrue(Value value) {
  if (value.type() == ValueType::kInteger) return value.integer() != 0;
  if (value.type() == ValueType::kReal) return std::abs(value.real()) > 0;
  return value.type() == ValueType::kText && ParseInteger(value.bytes()) != 0;
}

Value ParseNumber(std::string_view text) {
  text = TrimNumber(text);
  const size_t first = text.starts_with('-') ? 1 : 0;
  // from_chars would also read "inf" and "nan".
  if (first == text.size() || (text[first] != '.' && (text[first] < '0' || text[first] > '9')))
    return Value::Integer(0);

  const char* const begin = text.data();
  const char* const end = begin + text.size();
  int64_t integer = 0;
  const std::from_chars_result whole = std::from_chars(begin, end, integer);
  const bool fits = whole.ec == std::errc();
  if (fits && whole.ptr == end) return Value::Integer(integer);

  double real = 0;
  const std::from_chars_result read = std::from_chars(begin, end, real);
  if (read.ec == std::errc::invalid_argument || (fits && read.ptr == whole.ptr))
    return Value::Integer(integer);
  if (read.ec == std::errc::result_out_of_range)
    real = std::strtod(std::string(begin, read.ptr).c_str(), nullptr);
  return Value::Real(real);
}

Value ToNumber(Value value) { return value.has_bytes() ? ParseNumber(value.bytes()) : value; }

double ToReal(Value value) {
  value = ToNumber(value);
  return value.type() == ValueType::kReal ? value.real() : static_cast<double>(value.integer());
}

int64_t ToInteger(Value value) {
  if (value.has_bytes()) return ParseInteger(value.bytes());
  if (value.type() == ValueType::kInteger) return value.integer();
  const double real = std::floor(value.real());
  if (FitsInteger(real)) return static_cast<int64_t>(real);
  if (std::isnan(real)) return 0;
  return real < 0 ? INT64_MIN : INT64_MAX;
}

bool AppendKeyPart(std::string& out, Value value) {
  if (value.type() == ValueType::kText) {
    AppendJsonString(out, value.bytes());
  } else if (value.type() == ValueType::kBlob || !IsComparable(value)) {
    return false;
  } else if (value.type() == ValueType::kInteger ||
             (FitsInteger(value.real()) && value.real() == std::floor(value.real()))) {
    AppendInteger(out, ToInteger(value));
  } else {
    AppendJsonReal(out, value.real());
  }
  return true;
}

}  // namespace sakia::rules
