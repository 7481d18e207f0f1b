// A table as the catalog describes it.
#pragma once

#include <optional>

#include "source/source.h"

namespace sakia::mysql {

// The binlog's numbers for types.
enum class Type : uint8_t {
  kTiny = 1,
  kShort = 2,
  kLong = 3,
  kFloat = 4,
  kDouble = 5,
  kLongLong = 8,
  kInt24 = 9,
  kDate = 10,
  kYear = 13,
  kVarchar = 15,
  kBit = 16,
  kTimestamp = 17,
  kDateTime = 18,
  kTime = 19,
  kTypedArray = 20,
  kVector = 242,
  kJson = 245,
  kDecimal = 246,
  kEnum = 247,
  kSet = 248,
  kBlob = 252,
  kString = 254,
  kGeometry = 255,
};

// A value as a SELECT prints it, but with enums and sets as numbers. Nothing for NULL.
using Cell = std::optional<std::string_view>;

struct Field {
  bool is_integer() const {
    return type == Type::kTiny || type == Type::kShort || type == Type::kInt24 || type == Type::kLong ||
           type == Type::kLongLong;
  }
  bool is_float() const { return type == Type::kFloat || type == Type::kDouble; }
  bool is_real() const { return is_float() || type == Type::kDecimal || type == Type::kYear; }
  // Whether its cells are numbers.
  bool is_numeric() const { return is_integer() || is_real() || type == Type::kEnum || type == Type::kSet; }

  std::string name;
  uint32_t ordinal = 0;  // Among all the table's columns.
  Type type{};
  bool is_unsigned = false;
  bool is_binary = false;
  std::string charset;
  std::string collation;
  std::string converter;            // See charset.h.
  std::vector<std::string> labels;  // Of an enum or a set.
  bool wanted = false;
};

// A foreign key through which InnoDB changes a table's rows, without logging them.
struct Cascade {
  SourceTableId parent{};
  bool on_delete = false;
  bool on_any_update = false;
  std::vector<uint32_t> on_update_of;  // Ordinals in the parent.
};

struct Table : SourceTable {
  std::vector<Type> types;  // Of all its columns.
  // Those that are wanted or in the key, in the table's order. Without a key, all.
  std::vector<Field> fields;
  std::vector<size_t> key;  // Into `fields`.
  uint8_t fraction_digits = 3;
  uint64_t estimated_rows = 0;
  std::vector<Cascade> cascades;  // Direct or not.
};

// Requires that it is from this source's catalog.
inline const Table& AsTable(const SourceTable& table) { return static_cast<const Table&>(table); }

}  // namespace sakia::mysql
