#include "source/postgres/row_decoder.h"

#include <cstring>

#include "base/bytes.h"
#include "base/hash.h"
#include "base/utf8.h"

namespace sakia::postgres {
namespace {

using State = Field::State;

char* FindOrEnd(char* from, char* end, char c) {
  void* const found = std::memchr(from, c, end - from);
  return found ? static_cast<char*>(found) : end;
}

// COPY TO writes no octal or hexadecimal escapes.
char Unescaped(char letter) {
  constexpr std::string_view kLetters = "ntrbfv";
  constexpr std::string_view kControls = "\n\t\r\b\f\v";
  const size_t at = kLetters.find(letter);
  return at == std::string_view::npos ? letter : kControls[at];
}

// `backslash` is the first in [start, end).
Field Unescape(char* start, char* backslash, const char* end) {
  if (std::string_view(start, end) == "\\N") return {};
  char* out = backslash;
  for (const char* in = backslash; in < end; ++in)
    *out++ = *in == '\\' && in + 1 < end ? Unescaped(*++in) : *in;
  return {State::kText, {start, out}};
}

bool SplitLine(std::span<char> line, std::span<Field> fields) {
  if (line.empty() || line.back() != '\n') return false;
  char* at = line.data();
  char* const end = &line.back();
  if (fields.empty()) return at == end;

  char* backslash = FindOrEnd(at, end, '\\');
  for (Field& field : fields) {
    if (at > end) return false;
    char* const tab = FindOrEnd(at, end, '\t');
    if (backslash < tab) {
      field = Unescape(at, backslash, tab);
      backslash = FindOrEnd(tab, end, '\\');
    } else {
      field = {State::kText, {at, tab}};
    }
    at = tab + 1;
  }
  return at > end;
}

}  // namespace

bool RowDecoder::DecodeKey(const Table& table, std::span<const Field> fields, Arena& arena,
                           std::string_view& key) {
  if (table.keyed && table.key.size() == 1) {
    key = fields[table.key[0]].text;
    return fields[table.key[0]].state == State::kText;
  }
  key_.clear();
  for (const uint32_t index : table.key) {
    const Field& field = fields[index];
    if (field.state == State::kUnchanged || (table.keyed && field.state == State::kNull)) return false;
    if (!table.keyed) key_.push_back(static_cast<char>(field.state));
    AppendSized(key_, field.text);
  }
  if (!table.keyed) {
    const Digest digest = SecureDigest(key_);
    key_.clear();
    AppendDigest(key_, digest);
  }
  key = arena.Copy(key_);
  return true;
}

bool RowDecoder::Decode(const Table& table, std::span<const Field> fields, bool known_utf8, Arena& arena,
                        Row& row) {
  const size_t count = table.columns.size();
  row = {.values = arena.Array<Value>(count)};
  std::span<uint32_t> unchanged;
  for (uint32_t i = 0; i < count; ++i) {
    const Field& field = fields[i];
    if (field.state == State::kText) {
      const std::string_view text = known_utf8 ? field.text : RepairUtf8(field.text, arena);
      if (!values_.Decode(*table.fields[i].type, text, arena, row.values[i])) return false;
    } else if (field.state == State::kUnchanged) {
      if (unchanged.empty()) unchanged = arena.Array<uint32_t>(count - i);
      unchanged[row.unchanged.size()] = i;
      row.unchanged = unchanged.first(row.unchanged.size() + 1);
    }
  }
  return DecodeKey(table, fields, arena, row.key);
}

bool RowDecoder::DecodeLine(const Table& table, std::span<char> line, Arena& arena, Row& row) {
  const bool utf8 = IsUtf8({line.data(), line.size()});
  fields_.resize(table.fields.size());
  return SplitLine(line, fields_) && Decode(table, fields_, utf8, arena, row);
}

std::vector<std::string_view> SplitKey(const Table& table, std::string_view key) {
  if (table.key.size() == 1) return {key};
  ByteReader in(key);
  std::vector<std::string_view> parts(table.key.size());
  for (std::string_view& part : parts) part = in.Sized();
  SAKIA_CHECK(in.ok() && in.empty());
  return parts;
}

}  // namespace sakia::postgres
