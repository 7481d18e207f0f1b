// Words that a sync config and a source database share.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace sakia {

struct TableName {
  std::string schema;
  std::string name;
  // If it is a partition, the tables above it, nearest first. A query that names one of those reads it too.
  std::vector<TableName> parents;

  friend bool operator==(const TableName& a, const TableName& b) {
    return a.schema == b.schema && a.name == b.name;
  }
  friend std::strong_ordering operator<=>(const TableName& a, const TableName& b) {
    return std::tie(a.schema, a.name) <=> std::tie(b.schema, b.name);
  }
};

// The sync config's say in how source values become Values. The defaults are edition 3's.
struct ValueOptions {
  bool iso_timestamps = true;
  uint8_t max_fraction_digits = 9;  // 0, 3, 6 or 9.
  bool custom_types = true;
  bool fraction_digits_chosen = false;  // If not, MySQL's times get 3.

  friend bool operator==(const ValueOptions&, const ValueOptions&) = default;
};

}  // namespace sakia
