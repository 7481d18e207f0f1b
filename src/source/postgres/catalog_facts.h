// What Postgres's catalog says, before any judgement. Reading it takes no lock on a user's table, so it does
// not wait for a migration.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "postgres/connection.h"
#include "source/postgres/table.h"
#include "source/postgres/types.h"

namespace sakia::postgres {

struct PublicationFacts {
  std::string version;  // Changes when it is made again or its options change.
  bool all_tables = false;
  bool all_operations = false;
  bool via_partition_root = false;
  bool generated_columns = false;
};

struct TableFacts {
  struct Column {
    uint32_t number = 0;
    std::string name;
    Oid type = 0;
    char generated = '\0';     // pg_attribute.attgenerated
    bool has_missing = false;  // pg_attribute.atthasmissing: older rows take a default.
  };

  Oid oid = 0;
  TableName name;
  char kind = 'r';  // pg_class.relkind
  bool logged = true;
  uint64_t bytes = 0;
  // Changes when ALTER TABLE rewrites the rows, of which the log says nothing.
  Oid rewrite = 0;
  Oid file = 0;
  uint32_t last_column = 0;  // Dropped ones count.
  std::vector<Column> columns;

  ReplicaIdentity identity = ReplicaIdentity::kDefault;
  // The replica identity's index or, under FULL, the primary key's. Never a deferrable one.
  Oid key_index = 0;
  std::vector<uint32_t> key_columns;

  bool readable = false;
  bool row_security = false;  // For our role.
  bool open_by_policy = false;

  // Whether the publication names it, its schema, or those of a table that it is a partition of.
  bool listed = false;
  // Changes whenever that way into the publication is remade, as it is for a new row filter or column list.
  std::string membership;
  std::vector<uint32_t> published_columns;  // Empty means all.
};

struct CatalogRequest {
  std::set<Oid> tables;
  std::set<Oid> types;
  bool names = false;
};

struct CatalogFacts {
  std::optional<PublicationFacts> publication;
  std::map<Oid, TableName> names;  // Of every table and view.
  std::map<Oid, TableFacts> tables;
  std::map<Oid, TypeFacts> types;
};

// Call before ReadCatalogFacts, and outside a transaction whose snapshot must not be taken yet.
Status PrepareCatalogFacts(Connection& connection);

// One round trip and one snapshot. Leaves out what does not exist.
Result<CatalogFacts> ReadCatalogFacts(Connection& connection, const CatalogRequest& request);

// An SQL expression for the text of the row filter that the log applies to `table`, or NULL. It locks the
// table.
std::string RowFilterExpression(const Connection& connection, Oid table);

}  // namespace sakia::postgres
