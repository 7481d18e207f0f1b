// How queries compare and convert values. There is no affinity: 7 equals 7.0, but not '7'.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/value.h"

namespace sakia::rules {

inline Value Boolean(bool truth) { return Value::Integer(truth ? 1 : 0); }

// NULL and NaN are neither equal to, below nor above anything.
inline bool IsComparable(Value value) {
  return !value.is_null() && (value.type() != ValueType::kReal || !std::isnan(value.real()));
}

// Negative, zero or positive; numbers are below text, and text is below blobs. Requires comparable values.
int Compare(Value a, Value b);
// False unless both are comparable.
bool Equal(Value a, Value b);

// A number other than zero, or text that starts with such an integer.
bool IsTrue(Value value);

// The longest decimal number that starts `text`, after any blanks; else the integer 0. It is a real if it has
// a point or an exponent, or does not fit an integer.
Value ParseNumber(std::string_view text);

// The casts. Each requires a value other than NULL.
Value ToNumber(Value value);
double ToReal(Value value);
int64_t ToInteger(Value value);  // Floors a real; saturates.

// Appends one part of a key, as JSON, spelled alike exactly for equal values. False for what matches nothing:
// NULL, NaN and blobs. The spelling is part of the stored format.
bool AppendKeyPart(std::string& out, Value value);

}  // namespace sakia::rules
