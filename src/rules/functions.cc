#include "rules/functions.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/status.h"
#include "rules/unicode.h"
#include "rules/values.h"

namespace sakia::rules {
namespace {

Value Upper(Arguments args, Workspace& space) {
  return Value::Text(ToUpper(space.ToText(args[0]), space.arena()));
}
Value Lower(Arguments args, Workspace& space) {
  return Value::Text(ToLower(space.ToText(args[0]), space.arena()));
}

Value Length(Arguments args, Workspace& space) {
  if (args[0].type() == ValueType::kBlob) return Value::Integer(std::ssize(args[0].bytes()));
  return Value::Integer(CountUtf16(space.ToText(args[0])));
}

Value Substring(Arguments args, Workspace& space) {
  constexpr int64_t kBeyond = int64_t{1} << 61;  // Past any text, and safe to add.
  const auto bounded = [&](Value value) { return std::clamp(ToInteger(value), -kBeyond, kBeyond); };
  const std::string_view text = space.ToText(args[0]);
  const int64_t position = bounded(args[1]);
  int64_t count = args.size() > 2 ? bounded(args[2]) : kBeyond;
  if (position == 0) --count;

  const int64_t start = std::max<int64_t>(position < 0 ? CountUtf16(text) + position : position - 1, 0);
  const int64_t other = std::max<int64_t>(start + count, 0);
  return Value::Text(SliceUtf16(text, std::min(start, other), std::max(start, other), space.arena()));
}

Value Instr(Arguments args, Workspace& space) {
  const bool blobs = args[0].type() == ValueType::kBlob && args[1].type() == ValueType::kBlob;
  const std::string_view text = blobs ? args[0].bytes() : space.ToText(args[0]);
  const std::string_view wanted = blobs ? args[1].bytes() : space.ToText(args[1]);
  if (wanted.empty()) return Value::Integer(1);
  if (text.empty()) return Value::Integer(0);
  // Unlike string_view::find, memmem is linear.
  const auto* found =
      static_cast<const char*>(memmem(text.data(), text.size(), wanted.data(), wanted.size()));
  if (found == nullptr) return Value::Integer(0);
  const std::string_view before = text.substr(0, found - text.data());
  return Value::Integer(1 + (blobs ? std::ssize(before) : CountUtf16(before)));
}

std::string_view BytesOf(Value value, Workspace& space) {
  if (value.is_null()) return {};
  return value.has_bytes() ? value.bytes() : space.ToText(value);
}

Value UpperHex(Arguments args, Workspace& space) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  const std::string_view bytes = BytesOf(args[0], space);
  return space.BuildText([&](std::string& out) {
    for (const char byte : bytes) out.append({kDigits[(byte >> 4) & 15], kDigits[byte & 15]});
  });
}

// Unlike Base64 in base/bytes.h, this allocates nothing.
Value ToBase64(Arguments args, Workspace& space) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::string_view bytes = BytesOf(args[0], space);
  char* const start = space.arena().Allocate((bytes.size() + 2) / 3 * 4);
  char* out = start;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view group = bytes.substr(at, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < group.size(); ++i)
      bits |= uint32_t{static_cast<uint8_t>(group[i])} << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) *out++ = i <= group.size() ? kDigits[(bits >> (18 - 6 * i)) & 63] : '=';
  }
  return Value::Text({start, out});
}

Value UuidBlob(Arguments args, Workspace& space) {
  constexpr size_t kBytes = 16;
  const std::string_view text = space.ToText(args[0]);
  char* const bytes = space.arena().Allocate(kBytes);
  bool valid = text.size() == 36;
  const char* in = text.data();
  for (size_t i = 0; valid && i < kBytes; ++i, in += 2) {
    if (i == 4 || i == 6 || i == 8 || i == 10) valid = *in++ == '-';
    uint8_t byte = 0;
    valid = valid && std::from_chars(in, in + 2, byte, 16).ptr == in + 2;
    bytes[i] = static_cast<char>(byte);
  }
  return valid ? Value::Blob({bytes, kBytes}) : space.Fail("uuid_blob needs a UUID with hyphens");
}

Value TypeOf(Arguments args, Workspace&) {
  static constexpr auto kNames = std::to_array<std::string_view>({"null", "integer", "real", "text", "blob"});
  return Value::Text(kNames[static_cast<size_t>(args[0].type())]);
}

Value IfNull(Arguments args, Workspace&) { return args[args[0].is_null() ? 1 : 0]; }
Value Iif(Arguments args, Workspace&) { return args[IsTrue(args[0]) ? 1 : 2]; }

constexpr auto kFunctions = std::to_array<Function>({
    {"upper", Upper},
    {"lower", Lower},
    {"length", Length},
    {"substring", Substring, 0, 2, 3},
    {"instr", Instr, 0, 2, 2},
    {"hex", UpperHex, Function::kTakesNull},
    {"base64", ToBase64, Function::kTakesNull},
    {"uuid_blob", UuidBlob, Function::kCanFail},
    {"typeof", TypeOf, Function::kTakesNull},
    {"ifnull", IfNull, Function::kTakesNull, 2, Function::kAny},
    {"iif", Iif, Function::kTakesNull, 3, 3},
});

const Function* Search(std::initializer_list<std::span<const Function>> tables, std::string_view name) {
  for (const std::span<const Function> table : tables) {
    if (const auto found = std::ranges::find(table, name, &Function::name); found != table.end())
      return &*found;
  }
  return nullptr;
}

}  // namespace

const Function* FindFunction(std::string_view name) {
  return Search({kFunctions, JsonFunctions(), TimeFunctions(), GeometryFunctions()}, name);
}

const Function& FindOperator(std::string_view name) {
  const Function* found = Search({ScalarOperators(), JsonOperators()}, name);
  SAKIA_CHECK(found != nullptr);
  return *found;
}

}  // namespace sakia::rules
