// Words that a sync config and a source database share.
#pragma once

#include <compare>
#include <cstdint>
#include <string>

namespace sakia {

struct TableName {
  std::string schema;
  std::string name;

  friend auto operator<=>(const TableName&, const TableName&) = default;
};

// The sync config's say in how source values become Values. The defaults are edition 3's.
struct ValueOptions {
  bool iso_timestamps = true;
  uint8_t max_fraction_digits = 9;  // 0, 3, 6 or 9.
  bool custom_types = true;

  friend bool operator==(const ValueOptions&, const ValueOptions&) = default;
};

}  // namespace sakia
