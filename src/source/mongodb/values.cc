#include "source/mongodb/values.h"

#include <bson/bson.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/bytes.h"
#include "base/json_writer.h"
#include "base/utf8.h"

namespace sakia::mongodb {
namespace {

constexpr size_t kObjectIdDigits = 24;
// Begins the key of any id that is not spelled as its value is.
constexpr char kOtherKey = '~';

std::string_view View(const void* data, size_t size) { return {static_cast<const char*>(data), size}; }

template <typename Visit>
void ForEachField(std::string_view bson, const Visit& visit) {
  bson_iter_t at;
  if (!bson_iter_init_from_data(&at, reinterpret_cast<const uint8_t*>(bson.data()), bson.size())) return;
  while (bson_iter_next(&at)) visit(at, View(bson_iter_key(&at), bson_iter_key_len(&at)));
}

void AppendObjectId(std::string& out, const bson_oid_t* id) {
  std::array<char, kObjectIdDigits + 1> digits{};
  bson_oid_to_string(id, digits.data());
  out.append(digits.data(), kObjectIdDigits);
}

// Writes the values that become text.
class TextWriter {
 public:
  TextWriter(const ValueOptions& options, std::string& out, Arena& arena)
      : options_(options), out_(out), arena_(arena) {}

  // Uses the end of the text as scratch space, and leaves it as it was.
  Value ToValue(bson_iter_t& at) {
    const size_t start = out_.size();
    const bson_value_t& value = *bson_iter_value(&at);
    if (!WriteStructure(value) && !WriteSpelled(value)) return Plain(value);
    const std::string_view text = arena_.Copy(std::string_view(out_).substr(start));
    out_.resize(start);
    return Value::Text(text);
  }

 private:
  Value Plain(const bson_value_t& value) {
    constexpr double kIntegerLimit = 0x1p63;
    const auto& content = value.value;
    switch (value.value_type) {
      case BSON_TYPE_UTF8:
        return Value::Text(RepairUtf8(View(content.v_utf8.str, content.v_utf8.len), arena_));
      case BSON_TYPE_SYMBOL:
        return Value::Text(RepairUtf8(View(content.v_symbol.symbol, content.v_symbol.len), arena_));
      case BSON_TYPE_INT32:
        return Value::Integer(content.v_int32);
      case BSON_TYPE_INT64:
        return Value::Integer(content.v_int64);
      case BSON_TYPE_BOOL:
        return Value::Integer(content.v_bool ? 1 : 0);
      case BSON_TYPE_TIMESTAMP: {
        const uint64_t number = uint64_t{content.v_timestamp.timestamp} << 32 | content.v_timestamp.increment;
        return number <= INT64_MAX ? Value::Integer(static_cast<int64_t>(number))
                                   : Value::Real(static_cast<double>(number));
      }
      case BSON_TYPE_DOUBLE: {
        const double number = content.v_double;
        const bool whole = number == std::trunc(number) && number >= -kIntegerLimit && number < kIntegerLimit;
        return whole ? Value::Integer(static_cast<int64_t>(number)) : Value::Real(number);
      }
      case BSON_TYPE_BINARY:
        return Value::Blob(View(content.v_binary.data, content.v_binary.data_len));
      default:
        return {};
    }
  }

  // Text that needs no escape in JSON. False, writing nothing, for any other value.
  bool WriteSpelled(const bson_value_t& value) {
    const auto& content = value.value;
    switch (value.value_type) {
      case BSON_TYPE_OID:
        AppendObjectId(out_, &content.v_oid);
        return true;
      case BSON_TYPE_DATE_TIME:
        return WriteDate(content.v_datetime);
      case BSON_TYPE_DECIMAL128: {
        std::array<char, BSON_DECIMAL128_STRING> digits{};
        bson_decimal128_to_string(&content.v_decimal128, digits.data());
        out_ += digits.data();
        return true;
      }
      case BSON_TYPE_BINARY: {
        if (content.v_binary.subtype != BSON_SUBTYPE_UUID || content.v_binary.data_len != 16) return false;
        std::string digits = Hex(View(content.v_binary.data, 16));
        for (const size_t dash : {8, 13, 18, 23}) digits.insert(dash, 1, '-');
        out_ += digits;
        return true;
      }
      default:
        return false;
    }
  }

  bool WriteDate(int64_t milliseconds) {
    constexpr int64_t kLatestInJavaScript = 8'640'000'000'000'000;
    if (milliseconds < -kLatestInJavaScript || milliseconds > kLatestInJavaScript) return false;
    const auto seconds = std::chrono::floor<std::chrono::seconds>(Duration(milliseconds));
    const time_t time = seconds.count();
    tm parts{};
    gmtime_r(&time, &parts);
    const int year = parts.tm_year + 1900;
    const auto put = [&](int number, int digits, char after) {
      out_.append(digits, '0').push_back(after);
      for (size_t at = out_.size() - 1; number > 0; number /= 10)
        out_[--at] = static_cast<char>('0' + (number % 10));
    };
    const bool usual = year >= 0 && year <= 9999;
    if (!usual) out_ += year < 0 ? '-' : '+';
    put(std::abs(year), usual ? 4 : 6, '-');
    put(parts.tm_mon + 1, 2, '-');
    put(parts.tm_mday, 2, options_.iso_timestamps ? 'T' : ' ');
    put(parts.tm_hour, 2, ':');
    put(parts.tm_min, 2, ':');
    put(parts.tm_sec, 2, options_.max_fraction_digits == 0 ? 'Z' : '.');
    if (options_.max_fraction_digits != 0)
      put(static_cast<int>((Duration(milliseconds) - seconds).count()), 3, 'Z');
    return true;
  }

  // As JSON. False, writing nothing, for any other value.
  bool WriteStructure(const bson_value_t& value) {
    const auto& content = value.value;
    switch (value.value_type) {
      case BSON_TYPE_DOCUMENT:
      case BSON_TYPE_ARRAY:
        WriteFields(View(content.v_doc.data, content.v_doc.data_len), value.value_type == BSON_TYPE_ARRAY);
        return true;
      case BSON_TYPE_REGEX:
        WriteAfter(R"({"pattern":)", content.v_regex.regex);
        WriteAfter(R"(,"options":)", content.v_regex.options);
        break;
      case BSON_TYPE_CODE:
        WriteAfter(R"({"code":)", View(content.v_code.code, content.v_code.code_len));
        out_ += R"(,"scope":null)";
        break;
      case BSON_TYPE_CODEWSCOPE:
        WriteAfter(R"({"code":)", View(content.v_codewscope.code, content.v_codewscope.code_len));
        out_ += R"(,"scope":)";
        WriteFields(View(content.v_codewscope.scope_data, content.v_codewscope.scope_len),
                    /*is_array=*/false);
        break;
      case BSON_TYPE_DBPOINTER:
        WritePointer(View(content.v_dbpointer.collection, content.v_dbpointer.collection_len),
                     content.v_dbpointer.oid);
        break;
      default:
        return false;
    }
    out_ += '}';
    return true;
  }

  void WritePointer(std::string_view place, const bson_oid_t& id) {
    const bool has_database = std::ranges::count(place, '.') == 1;
    WriteAfter(R"({"collection":)", has_database ? place.substr(place.find('.') + 1) : place);
    out_ += R"(,"oid":")";
    AppendObjectId(out_, &id);
    out_ += '"';
    if (has_database) WriteAfter(R"(,"db":)", place.substr(0, place.find('.')));
    out_ += R"(,"fields":{})";
  }

  void WriteAfter(std::string_view json, std::string_view text) {
    AppendJsonString(out_.append(json), RepairUtf8(text, arena_));
  }

  // The server limits how deep documents nest.
  void WriteFields(std::string_view bson, bool is_array) {
    out_ += is_array ? '[' : '{';
    const size_t first = out_.size();
    ForEachField(bson, [&](bson_iter_t& at, std::string_view name) {
      const size_t start = out_.size();
      if (start != first) out_ += ',';
      if (!is_array) {
        WriteAfter("", name);
        out_ += ':';
      }
      if (WriteJson(*bson_iter_value(&at))) return;
      if (is_array) out_ += "null";
      if (!is_array) out_.resize(start);
    });
    out_ += is_array ? ']' : '}';
  }

  // False, writing nothing, for a value that JSON lacks.
  bool WriteJson(const bson_value_t& value) {
    if (WriteStructure(value)) return true;
    out_ += '"';
    if (WriteSpelled(value)) {
      out_ += '"';
      return true;
    }
    out_.pop_back();
    const Value plain =
        value.value_type == BSON_TYPE_DOUBLE ? Value::Real(value.value.v_double) : Plain(value);
    if (plain.type() == ValueType::kBlob || value.value_type == BSON_TYPE_UNDEFINED) return false;
    if (plain.type() == ValueType::kText) {
      AppendJsonString(out_, plain.bytes());
    } else if (plain.type() == ValueType::kInteger) {
      AppendInteger(out_, plain.integer());
    } else if (plain.type() == ValueType::kReal && std::isfinite(plain.real())) {
      AppendReal(out_, plain.real());
    } else {
      out_ += "null";
    }
    return true;
  }

  const ValueOptions& options_;
  std::string& out_;
  Arena& arena_;
};

// Whether another type's key could be spelled so.
bool IsAmbiguous(std::string_view text) {
  return text.starts_with(kOtherKey) || text.find_first_not_of("-0123456789") == std::string_view::npos ||
         (text.size() == kObjectIdDigits &&
          text.find_first_not_of("0123456789abcdef") == std::string_view::npos);
}

}  // namespace

std::string_view KeyOf(Fields document, Arena& arena) {
  bson_iter_t at;
  const std::string_view bson = document.bson();
  if (!bson_iter_init_from_data(&at, reinterpret_cast<const uint8_t*>(bson.data()), bson.size()) ||
      !bson_iter_find(&at, "_id"))
    return {};
  std::string key;
  if (BSON_ITER_HOLDS_OID(&at)) {
    AppendObjectId(key, bson_iter_oid(&at));
  } else if (BSON_ITER_HOLDS_INT(&at)) {
    AppendInteger(key, bson_iter_as_int64(&at));
  } else if (BSON_ITER_HOLDS_UTF8(&at) && !IsAmbiguous(document.Bytes("_id"))) {
    return arena.Copy(document.Bytes("_id"));
  } else {
    // Less the length before and the end after.
    const Document alone("", document.Get("_id"));
    const std::string_view bytes = alone.fields().bson();
    key = kOtherKey + Base64Url(bytes.substr(4, bytes.size() - 5));
  }
  return arena.Copy(key);
}

Row DocumentDecoder::Decode(Fields document, Arena& arena) {
  values_.clear();
  shape_.clear();
  TextWriter writer(options_, text_, arena);
  ForEachField(document.bson(), [&](bson_iter_t& at, std::string_view name) {
    if (!Wants(name)) return;
    shape_.append(name).push_back('\0');
    values_.push_back(writer.ToValue(at));
  });
  const std::span<Value> values = arena.Array<Value>(values_.size());
  std::ranges::copy(values_, values.begin());
  return {.key = KeyOf(document, arena), .values = values, .shape = RepairUtf8(arena.Copy(shape_), arena)};
}

bool DocumentDecoder::Wants(std::string_view field) {
  constexpr size_t kMostNameBytes = size_t{256} << 10;
  if (const auto found = wanted_.find(field); found != wanted_.end()) return found->second;
  if (names_.used() > kMostNameBytes) {
    wanted_.clear();
    names_.Reset();
  }
  return wanted_[names_.Copy(field)] = selection_.WantsColumn(table_, field);
}

std::vector<FieldSample> SampleFields(Fields document) {
  static const std::map<bson_type_t, std::string> kNames = {
      {BSON_TYPE_DOUBLE, "Double"}, {BSON_TYPE_UTF8, "String"},       {BSON_TYPE_DOCUMENT, "Object"},
      {BSON_TYPE_ARRAY, "Array"},   {BSON_TYPE_BINARY, "Binary"},     {BSON_TYPE_OID, "ObjectId"},
      {BSON_TYPE_BOOL, "Boolean"},  {BSON_TYPE_DATE_TIME, "Date"},    {BSON_TYPE_NULL, "Null"},
      {BSON_TYPE_REGEX, "RegExp"},  {BSON_TYPE_INT32, "Integer"},     {BSON_TYPE_TIMESTAMP, "Timestamp"},
      {BSON_TYPE_INT64, "Long"},    {BSON_TYPE_DECIMAL128, "Decimal"}};
  const ValueOptions options;
  std::string text;
  Arena arena;
  std::vector<FieldSample> fields;
  ForEachField(document.bson(), [&](bson_iter_t& at, std::string_view name) {
    const auto type = kNames.find(bson_iter_type(&at));
    fields.push_back({std::string(RepairUtf8(name, arena)), type == kNames.end() ? "Other" : type->second,
                      TextWriter(options, text, arena).ToValue(at).type()});
  });
  return fields;
}

}  // namespace sakia::mongodb
