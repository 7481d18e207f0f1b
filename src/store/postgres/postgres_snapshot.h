// Reads of the Postgres store.
#pragma once

#include "postgres/pool.h"
#include "store/postgres/batch.h"
#include "store/store.h"

namespace sakia::postgres {

// A repeatable-read transaction, on a connection that it holds until it is destroyed. Each call is one round
// trip; beginning and ending cost none. `pool` must outlive it.
std::unique_ptr<Snapshot> OpenSnapshot(Pool& pool);

// Columns: lookup, source row, the op that its entries lie below.
Batch BatchOf(std::span<const ParameterHistory> histories);

}  // namespace sakia::postgres
