// From the text of a row's columns to a Row. COPY and the log both come through here, so they agree.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "source/postgres/table.h"
#include "source/postgres/value_decoder.h"

namespace sakia::postgres {

struct Field {
  enum class State : uint8_t { kNull, kText, kUnchanged };

  State state = State::kNull;
  std::string_view text;
};

// One thread at a time. Results borrow from the input or `arena`. False means that the input does not fit
// `table`. `fields` has an entry for each of table.fields.
class RowDecoder {
 public:
  explicit RowDecoder(ValueOptions options) : values_(options) {}

  // One column: its text. Several: each one's length and text. Keyless: a digest.
  bool DecodeKey(const Table& table, std::span<const Field> fields, Arena& arena, std::string_view& key);

  bool Decode(const Table& table, std::span<const Field> fields, Arena& arena, Row& row) {
    return Decode(table, fields, /*known_utf8=*/false, arena, row);
  }

  // Decodes a line of COPY's text format, with its line feed, and unescapes it in place.
  bool DecodeLine(const Table& table, std::span<char> line, Arena& arena, Row& row);

 private:
  bool Decode(const Table& table, std::span<const Field> fields, bool known_utf8, Arena& arena, Row& row);

  ValueDecoder values_;
  // Kept for their capacity.
  std::string key_;
  std::vector<Field> fields_;
};

// The text of each of a keyed table's key columns. Requires a key that DecodeKey made.
std::vector<std::string_view> SplitKey(const Table& table, std::string_view key);

}  // namespace sakia::postgres
