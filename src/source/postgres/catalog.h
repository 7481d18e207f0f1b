// Decides which tables replicate, and describes them.
#pragma once

#include <memory>

#include "postgres/connection.h"
#include "source/postgres/catalog_facts.h"
#include "source/postgres/table.h"
#include "source/source.h"

namespace sakia::postgres {

// One thread at a time.
class CatalogReader {
 public:
  explicit CatalogReader(const Selection& selection) : selection_(selection) {}

  // As Source::Inspect. It asks for the tables and types that it needed last time, so it takes one
  // round trip unless those have changed.
  Result<Catalog> Read(Connection& connection);

 private:
  const Selection& selection_;
  CatalogRequest request_{.names = true};
};

// kMisconfigured unless the publication exists and publishes every change under its own table's name.
Status CheckPublication(Connection& connection);

// Describes `table` again. kStale if it is gone or no longer matches. Requires PrepareCatalogFacts.
Result<SourceTablePtr> Redescribe(Connection& connection, const Selection& selection, const Table& table);

Status TableChanged(const Table& table);

}  // namespace sakia::postgres
