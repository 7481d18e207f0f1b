// A parsed JSON document.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace sakia {

struct Json {
  enum class Kind : uint8_t { kNull, kFalse, kTrue, kNumber, kString, kArray, kObject };

  static constexpr int kMaxDepth = 256;

  // kInvalid unless `text` is exactly one JSON value, nested at most kMaxDepth deep.
  static Result<Json> Parse(std::string_view text);

  // The member called `name` (the last, if it repeats), or null. Also null unless this is an object.
  const Json* Find(std::string_view name) const;

  // Nothing unless this is a number written without a fraction or exponent that fits.
  std::optional<int64_t> AsInteger() const;
  // Requires a number. Overflows to an infinity.
  double AsReal() const;

  // Compact JSON, with numbers as they were written.
  std::string Dump() const;

  Kind kind = Kind::kNull;
  std::string text;            // A string's content, or a number's digits, so that no precision is lost.
  std::string key;             // This value's name, if its parent is an object.
  std::vector<Json> children;  // An array's elements or an object's members, in order.
};

}  // namespace sakia
