// A parsed JSON document.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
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

  // That member's text or items, or none if it is absent.
  std::string_view TextOf(std::string_view name) const {
    const Json* member = Find(name);
    return member ? std::string_view(member->text) : std::string_view();
  }
  std::span<const Json> ItemsOf(std::string_view name) const {
    const Json* member = Find(name);
    return member ? std::span(member->children) : std::span<const Json>();
  }
  bool IsTrue(std::string_view name) const {
    const Json* member = Find(name);
    return member != nullptr && member->kind == Kind::kTrue;
  }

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
