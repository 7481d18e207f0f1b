// A Store that many processes share, in the tables `powersync.sakia_*` of a Postgres database.
#pragma once

#include <memory>

#include "postgres/options.h"
#include "store/shared_store.h"
#include "store/store.h"

namespace sakia {

// kMisconfigured: the login fails, a privilege is missing, or the tables are in a newer format.
// kUnavailable:   try again later.
Result<std::unique_ptr<Store>> OpenPostgresStore(const PostgresOptions& address,
                                                 const SharedStoreOptions& options);

// Drops Sakia's tables and functions. The schema stays, as does all else in it.
Status DeletePostgresStore(const PostgresOptions& address);

}  // namespace sakia
