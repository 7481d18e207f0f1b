// The three dialects of SQL in a sync config. One grammar reads them all; the older two use a part of it.
#pragma once

#include <cstdint>

#include "rules/reporter.h"

namespace sakia::rules {

struct FlatQuery;
struct Select;

enum class Dialect : uint8_t {
  kBuckets,   // bucket_definitions, and the payloads of events in any edition.
  kEdition2,  // Streams.
  kEdition3,
};

// Reports each part of `select` that `dialect` lacks. False if there is any.
bool CheckSyntax(const Select& select, Dialect dialect, Reporter& reporter);

// The same for the subqueries of an edition 2 stream, each of which must be one lookup by request values.
bool CheckEdition2Subqueries(const FlatQuery& query, Reporter& reporter);

}  // namespace sakia::rules
