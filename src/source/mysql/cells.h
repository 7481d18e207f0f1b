// The binlog's values, printed as a SELECT would print them.
#pragma once

#include "base/bytes.h"
#include "source/mysql/table.h"

namespace sakia::mysql {

// How a table map says that one column is logged.
struct Layout {
  // Takes the column's part of the map's metadata. A type that is not known, or a size that cannot be, fails
  // `metadata`.
  static Layout Read(Type type, ByteReader& metadata);

  // One value's bytes, less any length before them.
  std::string_view Take(ByteReader& row) const;

  Type type{};
  uint8_t length_bytes = 0;  // Zero if each value has `size` bytes.
  uint32_t size = 0;         // Otherwise, the most that it has.
  uint8_t precision = 0;
  uint8_t scale = 0;  // Of a decimal, or a time's seconds.
};

// `bytes` are from `layout`.Take. The result points into them or into `arena`. Nothing if they are malformed.
Cell PrintCell(const Layout& layout, const Field& field, std::string_view bytes, Arena& arena);

// These also serve the values inside JSON.

// False if `bytes` are not such a decimal.
bool AppendDecimal(std::string& out, std::string_view bytes, size_t precision, size_t scale);
// `packed` has the microseconds in its low 24 bits, and the other fields above. `type` is one of a date or
// time.
void AppendTemporal(std::string& out, Type type, int64_t packed, size_t fraction_digits);

}  // namespace sakia::mysql
