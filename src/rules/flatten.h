// Syntax tree -> flat query: resolves names, and inlines CTEs and subqueries.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rules/flat_query.h"
#include "rules/parser.h"
#include "rules/reporter.h"

namespace sakia::rules {

struct Cte {
  TextPosition position;
  std::unique_ptr<Select> select;  // Null if it has errors, which are already reported.
  bool used = false;
};

// By name, in lower case.
using Ctes = std::map<std::string, Cte>;

struct Names {
  std::string_view default_schema;
  std::vector<Ctes*> ctes;  // The earlier hide the later.
};

enum class QueryRole : uint8_t {
  kSynced,      // A stream's query, or a data query.
  kParameters,  // A parameter query. All its columns have values.
  kCte,         // To be checked on its own.
  kEvent,       // A payload, which needs no id.
};

// Marks the CTEs that `select` uses. Nothing if it, or one of them, has errors.
std::optional<FlatQuery> Flatten(const Select& select, QueryRole role, Dialect dialect, const Names& names,
                                 Reporter& reporter);

}  // namespace sakia::rules
