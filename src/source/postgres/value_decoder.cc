#include "source/postgres/value_decoder.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/json_writer.h"
#include "source/postgres/wal.h"

namespace sakia::postgres {
namespace {

using enum Type::Kind;

constexpr size_t kMaxDimensions = 6;  // Postgres's own limit.
constexpr std::string_view kEmptyRange = "empty";

template <typename Number>
bool ParseNumber(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

bool DecodeBytea(std::string_view text, Arena& arena, Value& value) {
  if (!text.starts_with("\\x") || text.size() % 2 != 0) return false;
  const auto nibble = [](char digit) { return (digit & 15) + (digit > '9' ? 9 : 0); };
  const size_t size = (text.size() / 2) - 1;
  char* const bytes = arena.Allocate(size);
  for (size_t i = 0; i < size; ++i) {
    bytes[i] = static_cast<char>(nibble(text[(2 * i) + 2]) << 4 | nibble(text[(2 * i) + 3]));
  }
  value = Value::Blob({bytes, size});
  return true;
}

std::string_view DecodeDate(std::string_view text) {
  if (text == "infinity") return "9999-12-31";
  return text == "-infinity" ? "0000-01-01" : text;
}

// Writes a time or timestamp that has no zone, with the fraction that `options` ask for.
char* WriteClock(char* out, std::string_view text, const ValueOptions& options) {
  if (!options.iso_timestamps) return std::ranges::copy(text, out).out;
  const size_t dot = std::min(text.find('.'), text.size());
  out = std::copy_n(text.data(), dot, out);
  const size_t digits = std::min<size_t>(options.max_fraction_digits, 6);
  if (digits > 0) *out++ = '.';
  for (size_t at = dot + 1; at <= dot + digits; ++at) *out++ = at < text.size() ? text[at] : '0';
  return out;
}

// The most that WriteClock and a "Z" add.
constexpr size_t kClockGrowth = 8;

bool DecodeTimestamp(std::string_view text, bool zoned, const ValueOptions& options, Arena& arena,
                     Value& value) {
  if (text.ends_with(" BC")) return true;
  if (text.ends_with("infinity")) {
    text = text[0] == '-' ? "0000-01-01 00:00:00" : "9999-12-31 23:59:59";
  } else if (zoned) {
    if (!text.ends_with("+00")) return false;
    text.remove_suffix(3);
  }
  constexpr size_t kDateSize = 10;  // Up to the year 9999.
  const size_t space = text.find(' ');
  if (space == std::string_view::npos || space > text.find('.')) return false;
  if (zoned && space > kDateSize) return true;

  char* const start = arena.Allocate(text.size() + kClockGrowth);
  char* end = WriteClock(start, text, options);
  if (options.iso_timestamps) start[space] = 'T';
  if (zoned) *end++ = 'Z';
  value = Value::Text({start, end});
  return true;
}

// Requires a type that is not a structure.
bool DecodeScalar(Type::Kind kind, std::string_view text, const ValueOptions& options, Arena& arena,
                  Value& value) {
  value = {};
  switch (kind) {
    case kInteger: {
      int64_t number = 0;
      if (!ParseNumber(text, number)) return false;
      value = Value::Integer(number);
      return true;
    }
    case kReal: {
      double number = 0;
      if (!ParseNumber(text, number)) return false;
      value = Value::Real(number);
      return true;
    }
    case kBool:
      value = Value::Integer(text == "t" ? 1 : 0);
      return text == "t" || text == "f";
    case kBytea:
      return DecodeBytea(text, arena, value);
    case kDate:
      value = Value::Text(DecodeDate(text));
      return true;
    case kTime: {
      char* const start = arena.Allocate(text.size() + kClockGrowth);
      value = Value::Text({start, WriteClock(start, text, options)});
      return true;
    }
    case kTimestamp:
    case kTimestampTz:
      return DecodeTimestamp(text, kind == kTimestampTz, options, arena, value);
    case kLsn: {
      char* const start = arena.Allocate(kLsnTextSize);
      value = Value::Text({start, WriteLsn(start, ParseLsn(text))});
      return true;
    }
    default:
      value = Value::Text(text);
      return true;
  }
}

// Reads the text of one structure from left to right.
class Scanner {
 public:
  struct Item {
    std::string_view text;
    bool quoted = false;

    bool absent() const { return !quoted && text.empty(); }
  };

  Scanner(std::string_view text, Arena& arena) : rest_(text), arena_(arena) {}

  bool done() const { return rest_.empty(); }

  bool Take(char c) {
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  // Takes a quoted item, or all up to one of the three given characters. An open quote takes the rest, so the
  // caller fails on the missing bracket.
  Item TakeItem(char separator, char closer, char other_closer = '\0') {
    if (Take('"')) return {.text = TakeQuoted(), .quoted = true};
    size_t size = 0;
    while (size < rest_.size() && rest_[size] != separator && rest_[size] != closer &&
           rest_[size] != other_closer) {
      ++size;
    }
    const std::string_view text = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return {.text = text};
  }

 private:
  // Arrays write a quote as \" and the other structures as "". All write a backslash as \\.
  std::string_view TakeQuoted() {
    size_t end = 0;
    size_t escapes = 0;
    for (; end < rest_.size(); ++end) {
      if (rest_[end] != '\\' && rest_[end] != '"') continue;
      if (end + 1 == rest_.size() || (rest_[end] == '"' && rest_[end + 1] != '"')) break;
      ++escapes;
      ++end;
    }
    const std::string_view raw = rest_.substr(0, end);
    rest_.remove_prefix(std::min(end + 1, rest_.size()));
    if (escapes == 0) return raw;

    char* const start = arena_.Allocate(raw.size() - escapes);
    char* out = start;
    for (size_t at = 0; at < raw.size(); ++at) {
      if (raw[at] == '\\' || raw[at] == '"') ++at;
      *out++ = raw[at];
    }
    return {start, out};
  }

  std::string_view rest_;
  Arena& arena_;
};

// Writes values as JSON. It recurses only as deep as the type, which TypeResolver bounds.
class JsonBuilder {
 public:
  JsonBuilder(const ValueOptions& options, Arena& arena, std::string& out)
      : options_(options), arena_(arena), out_(out) {}

  bool Append(const Type& type, std::string_view text) {
    if (type.kind == kArray && text.starts_with('[')) text.remove_prefix(text.find('=') + 1);  // The bounds.
    Scanner in(text, arena_);
    switch (type.kind) {
      case kArray:
        return AppendArray(type, in) && in.done();
      case kComposite:
        return AppendComposite(type, in) && in.done();
      case kRange:
        return text == kEmptyRange ? AppendScalar(kText, text) : AppendRange(type, in) && in.done();
      case kMultirange:
        return AppendMultirange(type, in) && in.done();
      default:
        return AppendScalar(type.kind, text);
    }
  }

 private:
  bool AppendNull() {
    out_ += "null";
    return true;
  }

  bool AppendScalar(Type::Kind kind, std::string_view text) {
    Value value;
    if (!DecodeScalar(kind, text, options_, arena_, value)) return false;
    if (kind == kJson) {
      out_ += text;
    } else if (value.type() == ValueType::kText) {
      AppendJsonString(out_, value.bytes());
    } else if (value.type() == ValueType::kInteger) {
      AppendInteger(out_, value.integer());
    } else if (value.type() == ValueType::kReal) {
      (std::isfinite(value.real()) ? AppendJsonReal : AppendReal)(out_, value.real());
    } else {
      AppendNull();
    }
    return true;
  }

  // {item,item}
  template <typename AppendItem>
  bool AppendList(Scanner& in, char delimiter, const AppendItem& append_item) {
    if (!in.Take('{')) return false;
    out_ += '[';
    for (bool first = true; !in.Take('}'); first = false) {
      if (!first && !in.Take(delimiter)) return false;
      if (!first) out_ += ',';
      if (!append_item()) return false;
    }
    out_ += ']';
    return true;
  }

  bool AppendArray(const Type& type, Scanner& in, size_t dimension = 1) {
    return AppendList(in, type.delimiter, [&] {
      if (Scanner(in).Take('{')) return dimension < kMaxDimensions && AppendArray(type, in, dimension + 1);
      const Scanner::Item item = in.TakeItem(type.delimiter, '}');
      if (item.absent()) return false;
      return !item.quoted && item.text == "NULL" ? AppendNull() : Append(*type.element, item.text);
    });
  }

  bool AppendMultirange(const Type& type, Scanner& in) {
    return AppendList(in, ',',
                      [&] { return type.element->kind == kRange && AppendRange(*type.element, in); });
  }

  bool AppendComposite(const Type& type, Scanner& in) {
    if (!in.Take('(')) return false;
    out_ += '{';
    const size_t start = out_.size();
    for (const Type::Member& member : type.members) {
      if (&member != type.members.data() && !in.Take(',')) return false;
      const Scanner::Item item = in.TakeItem(',', ')');
      if (member.type->kind == kBytea && !item.absent()) continue;
      if (out_.size() > start) out_ += ',';
      out_.append(member.json_name).push_back(':');
      if (!AppendOptional(*member.type, item)) return false;
    }
    out_ += '}';
    return in.Take(')');
  }

  bool AppendRange(const Type& type, Scanner& in) {
    const bool lower_exclusive = in.Take('(');
    if (!lower_exclusive && !in.Take('[')) return false;
    out_ += R"({"lower":)";
    if (!AppendOptional(*type.element, in.TakeItem(',', ',')) || !in.Take(',')) return false;
    out_ += R"(,"upper":)";
    if (!AppendOptional(*type.element, in.TakeItem(',', ')', ']'))) return false;
    const bool upper_exclusive = in.Take(')');
    out_ += lower_exclusive ? R"(,"lower_exclusive":1)" : R"(,"lower_exclusive":0)";
    out_ += upper_exclusive ? R"(,"upper_exclusive":1})" : R"(,"upper_exclusive":0})";
    return upper_exclusive || in.Take(']');
  }

  bool AppendOptional(const Type& type, const Scanner::Item& item) {
    return item.absent() ? AppendNull() : Append(type, item.text);
  }

  const ValueOptions& options_;
  Arena& arena_;
  std::string& out_;
};

}  // namespace

bool ValueDecoder::Convert(const Type& type, std::string_view text, Arena& arena, Value& value) {
  const bool structure = type.kind == kArray || type.kind == kComposite || type.kind == kMultirange ||
                         (type.kind == kRange && text != kEmptyRange);
  if (!structure) return DecodeScalar(type.kind, text, options_, arena, value);
  json_.clear();
  if (!JsonBuilder(options_, arena, json_).Append(type, text)) return false;
  value = Value::Text(arena.Copy(json_));
  return true;
}

}  // namespace sakia::postgres
