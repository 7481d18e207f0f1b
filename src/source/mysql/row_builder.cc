#include "source/mysql/row_builder.h"

#include <charconv>

#include "base/hash.h"
#include "base/json_writer.h"
#include "source/mysql/charset.h"

namespace sakia::mysql {
namespace {

template <typename Number>
Number Parse(std::string_view text) {
  Number number{};
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

// A float is the shortest decimal that gives it, and not its widened bits. Zero has no sign.
double RealOf(const Field& field, std::string_view text) {
  const auto wide = Parse<double>(text);
  if (field.type != Type::kFloat) return wide + 0.0;
  std::array<char, 32> digits{};
  return Parse<double>(
             {digits.data(), std::to_chars(digits.begin(), digits.end(), static_cast<float>(wide)).ptr}) +
         0.0;
}

bool BeginsWithDate(std::string_view text) {
  using namespace std::chrono;
  return text.size() >= 10 &&
         year_month_day(year(Parse<int>(text.substr(0, 4))), month(Parse<unsigned>(text.substr(5, 2))),
                        day(Parse<unsigned>(text.substr(8, 2))))
             .ok();
}

Value DateTimeOf(std::string_view text, size_t digits, Arena& arena) {
  constexpr size_t kThroughSeconds = 19;
  if (text.size() < kThroughSeconds || !BeginsWithDate(text)) return {};
  const size_t size = kThroughSeconds + (digits == 0 ? 0 : 1 + digits);
  char* const out = arena.Allocate(size + 1);
  std::fill_n(out, size, '0');
  out[kThroughSeconds] = '.';
  text.copy(out, size);
  out[10] = 'T';
  out[size] = 'Z';
  return Value::Text({out, size + 1});
}

Value MembersOf(const Field& field, uint64_t bits, Arena& arena) {
  std::string json;
  for (size_t i = 0; i < field.labels.size(); ++i, bits >>= 1) {
    if ((bits & 1) != 0) AppendJsonString(json.append(json.empty() ? "" : ","), field.labels[i]);
  }
  return Value::Text(arena.Copy('[' + json + ']'));
}

Value ValueOf(const Table& table, const Field& field, std::string_view text, Arena& arena) {
  if (field.is_real()) return Value::Real(RealOf(field, text));
  if (field.is_integer()) {
    int64_t number = 0;
    const bool fits = std::from_chars(text.begin(), text.end(), number).ec == std::errc();
    return fits ? Value::Integer(number) : Value::Real(Parse<double>(text));
  }
  switch (field.type) {
    case Type::kDate:
      return BeginsWithDate(text) ? Value::Text(text) : Value();
    case Type::kDateTime:
    case Type::kTimestamp:
      return DateTimeOf(text, table.fraction_digits, arena);
    case Type::kEnum: {
      const size_t label = Parse<size_t>(text) - 1;
      return Value::Text(label < field.labels.size() ? std::string_view(field.labels[label]) : "");
    }
    case Type::kSet:
      return MembersOf(field, Parse<uint64_t>(text), arena);
    default:
      return field.is_binary ? Value::Blob(text) : Value::Text(ToUtf8(field.converter, text, arena));
  }
}

// The server spells floats otherwise than the log's decoder does.
void AppendKeyPart(std::string& key, const Field& field, std::string_view text) {
  if (field.is_float()) {
    AppendReal(key, RealOf(field, text));
  } else {
    key += text;
  }
}

}  // namespace

std::string_view BuildKey(const Table& table, std::span<const Cell> cells, Arena& arena) {
  thread_local std::string key;
  key.clear();
  for (const size_t place : table.key) {
    const size_t start = key.size();
    if (cells[place]) AppendKeyPart(key, table.fields[place], *cells[place]);
    if (table.key.size() > 1 || !table.keyed)
      AppendFixed(key, cells[place] ? static_cast<uint32_t>(key.size() - start) : UINT32_MAX);
  }
  if (table.keyed) return arena.Copy(key);
  const Digest digest = SecureDigest(std::exchange(key, {}));
  AppendDigest(key, digest);
  return arena.Copy(key);
}

Row BuildRow(const Table& table, std::span<const Cell> cells, Arena& arena) {
  const std::span<Value> values = arena.Array<Value>(table.columns.size());
  auto value = values.begin();
  for (size_t i = 0; i < cells.size(); ++i) {
    if (table.fields[i].wanted)
      *value++ = cells[i] ? ValueOf(table, table.fields[i], *cells[i], arena) : Value();
  }
  return {BuildKey(table, cells, arena), values};
}

ValueType ValueTypeOf(const Field& field) {
  if (field.is_integer()) return ValueType::kInteger;
  if (field.is_real()) return ValueType::kReal;
  return field.is_binary ? ValueType::kBlob : ValueType::kText;
}

}  // namespace sakia::mysql
