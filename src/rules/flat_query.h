// A query with its CTEs, subqueries and joins flattened into one list of tables and one condition.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "rules/dialect.h"
#include "rules/expression.h"
#include "rules/program.h"

namespace sakia::rules {

// What an expression reads, taken as a whole: kRequest (which stands for a bucket's keys too), or the place
// in FlatQuery::items of a table (with every json_each over its columns) or of a json_each over the request
// or a literal.
using Source = int;
constexpr Source kRequest = -1;

// One use of a table, or of json_each.
struct Item {
  Span span;
  Source source = 0;

  std::optional<TablePattern> table;
  std::string alias;  // May be empty.
  bool alias_is_quoted = false;

  Expr array;  // If it is no table.
  bool is_literal = false;
};

struct FlatQuery {
  std::set<Source> SourcesOf(const Expression& expression) const;
  bool IsTable(Source source) const { return source != kRequest && items[source].table.has_value(); }

  // Adds json_each(`array`) and returns its place. Nothing, with an error, if `array` reads two sources.
  std::optional<int> AddEach(Expr array, Span span, Reporter& reporter);

  Dialect dialect = Dialect::kEdition3;
  std::vector<Item> items;
  Expr condition;
  Source synced = kRequest;  // The table whose rows are sent. A CTE or parameter query has none.
  std::vector<OutputColumn> columns;
};

}  // namespace sakia::rules
