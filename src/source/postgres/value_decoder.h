// From Postgres's text for a value to a Value. docs/postgres.md has the mapping.
#pragma once

#include <string>
#include <string_view>

#include "base/arena.h"
#include "base/table.h"
#include "base/value.h"
#include "source/postgres/types.h"

namespace sakia::postgres {

// One thread at a time. Expects the output settings that every Connection has.
class ValueDecoder {
 public:
  explicit ValueDecoder(ValueOptions options) : options_(options) {}

  // `value` borrows from `text` or `arena`. False if `text` is not of this type, as when a composite has
  // gained or lost a member.
  bool Decode(const Type& type, std::string_view text, Arena& arena, Value& value) {
    if (type.kind != Type::Kind::kText) return Convert(type, text, arena, value);
    value = Value::Text(text);
    return true;
  }

 private:
  bool Convert(const Type& type, std::string_view text, Arena& arena, Value& value);

  ValueOptions options_;
  std::string json_;  // Kept for its capacity.
};

}  // namespace sakia::postgres
