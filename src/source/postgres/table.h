// A table's description, with what it takes to decode its rows.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "source/postgres/types.h"
#include "source/source.h"

namespace sakia::postgres {

// pg_class.relreplident: what the log says of the row that an update or delete replaced.
enum class ReplicaIdentity : char { kDefault = 'd', kIndex = 'i', kFull = 'f', kNothing = 'n' };

struct Table final : SourceTable {
  struct Column {
    std::string name;
    Oid declared_type = 0;
    TypePtr type;
    bool logged = true;  // False for a generated column that the log leaves out.
    uint32_t number = 0;
    bool starts_null = false;  // In the rows that are older than it, unless the table was rewritten since.
  };

  // The layout is the table's file and its highest column number.
  bool WasAddedEmpty(size_t column, std::string_view earlier_layout) const override {
    ByteReader then(earlier_layout);
    return then.Fixed<Oid>() == ByteReader(layout).Fixed<Oid>() &&
           then.Fixed<uint32_t>() < fields[column].number && fields[column].starts_null;
  }

  Oid oid() const { return static_cast<Oid>(id); }

  // What is read of each row: the wanted columns, in their order, then any others that the key needs.
  std::vector<Column> fields;
  // Indexes into `fields` of what a Row's key is made of. For a keyless table, that is its content.
  std::vector<uint32_t> key;

  ReplicaIdentity identity = ReplicaIdentity::kDefault;
  // The columns that the log flags as the replica identity, in the table's order. Unused under kFull.
  std::vector<std::string> identity_columns;
  Oid key_index = 0;

  // Row security applies to our role, but a policy shows it every row.
  bool open_by_policy = false;
  // Every type that the description was built from.
  std::set<Oid> types;
};

// Never Sakia's own storage, which may share the database. A wildcard would otherwise sync every user's rows.
inline bool IsWanted(const Selection& selection, const TableName& table) {
  return (table.schema != "powersync" || !table.name.starts_with("sakia_")) && selection.WantsTable(table);
}

// Requires a description that this source made.
inline const Table& AsTable(const SourceTable& table) { return dynamic_cast<const Table&>(table); }

}  // namespace sakia::postgres
