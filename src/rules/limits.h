// The limits on a sync config and on its evaluation. docs/sync-config.md lists them for users.
#pragma once

#include <cstddef>

namespace sakia::rules {

// Compiling. A size counts one for each node of an expression, and one for each 16 bytes of its text.
constexpr size_t kMaxQueryBytes = size_t{1} << 20;
constexpr int kMaxNesting = 100;                // Parentheses, calls and subqueries.
constexpr int kMaxExpressionHeight = 500;       // Operators applied one to another.
constexpr size_t kMaxExpressionSize = 200'000;  // With CTEs and subqueries inlined.
constexpr size_t kMaxConfigSize = 5'000'000;    // Of all branches together.
constexpr size_t kMaxTablesPerQuery = 1'000;    // json_each counts as a table.
constexpr size_t kMaxTablesPerBranch = 64;
constexpr size_t kMaxMatchesPerBranch = 200;  // Also the keys of a bucket definition.
constexpr size_t kMaxBranchesPerAnd = 100;
constexpr size_t kMaxBranchesPerStream = 5'000;
constexpr size_t kMaxDefinitionsPerStream = 100;

// Evaluating one row or one request.
constexpr size_t kMaxOutputBytes = size_t{15} << 20;  // A row's JSON; also all of a branch's keys.
constexpr size_t kMaxElements = 100'000;              // Combinations of json_each rows in a branch.
constexpr size_t kMaxScratchBytes = size_t{512} << 20;

// Resolving a request may take this many steps for each bucket and lookup result that its Limits allow. A
// step is about one row of a join.
constexpr size_t kWorkPerResult = 40;
constexpr size_t kLeastRequestWork = 8'000'000;
constexpr size_t kLeastUpdateWork = 1'000;  // Before following changes gives way to resolving afresh.
constexpr size_t kWorkPerWalk = 20;
constexpr size_t kWorkPerLookup = 10;
constexpr size_t kBytesPerWork = 32;

}  // namespace sakia::rules
