// What a sync config compiles to.
//
// A row is put in buckets with no request at hand, and a request is turned into buckets with no synced row at
// hand. So each branch of a query is cut in two: an Output, which says under which key a row goes, and a
// Route, which says which keys a request gets. Other tables that a branch reads become indexes on the route.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/table.h"
#include "rules/expression.h"
#include "rules/plan.h"

namespace sakia::rules {

// A final % in either name matches any suffix.
struct TablePattern {
  // The name under which it reads `table`: that table's own, or a parent's. Null if it does not.
  const TableName* Match(const TableName& table) const;
  bool has_wildcard() const { return schema.ends_with('%') || name.ends_with('%'); }

  std::string schema;
  std::string name;
};

// Turns one source row, or the request, into tuples: one for each combination of json_each rows that passes
// the filters.
struct Scan {
  std::optional<TablePattern> table;
  std::vector<Expr> arrays;  // The arguments of json_each. Each may read the elements of those before it.
  // filters[n] read the first n arrays at most, so there is one more list than there are arrays.
  std::vector<std::vector<Expr>> filters;
  std::vector<Expr> keys;
  std::vector<Expr> values;  // What a lookup yields. None for buckets.
};

struct OutputColumn {
  std::string name;
  Expr value;  // Null for `*`.
  // The older `*`, which leaves out names that start with `_`, and replaces an earlier column only if NULL.
  bool fills_gaps = false;
};

// What one table adds to a definition. An index has one output, with only a scan.
struct Output {
  Scan scan;
  std::string client_table;  // Empty for each row's own table name.
  std::vector<OutputColumn> columns;
};

// The unknowns of a route, numbered from 0. Expressions that a branch equates share one.
using Variable = uint32_t;

// One hop of a route: a lookup in an index if the scan has a table, otherwise json_each over the request.
struct Step {
  Scan scan;
  DefinitionIndex index = 0;
  std::vector<Variable> keys;    // Of scan.keys. Earlier steps or bindings give them.
  std::vector<Variable> values;  // Of scan.values. One that is already given must agree.
  std::vector<Variable> needed;  // Ascending: all that later steps and the route's keys use.
};

// A request that passes the filters gets a bucket for each row of the inner join of bindings and steps.
struct Route {
  struct Binding {
    Variable variable;
    Expr value;
  };

  std::vector<Expr> filters;
  std::vector<Binding> bindings;
  std::vector<Step> steps;  // Those over the request come first.
  std::vector<Variable> keys;
  DefinitionIndex definition = 0;
  int priority = 3;  // Unless a subscription overrides it.
};

struct Options {
  ValueOptions values;
  bool fixed_json_extract = true;
};

struct Program {
  Options options;

  std::vector<Stream> streams;
  std::vector<std::vector<Route>> routes;  // By stream.
  std::map<std::string, size_t, std::less<>> stream_by_name;

  std::vector<Definition> definitions;
  std::vector<std::vector<Output>> outputs;  // By definition. Where two give the same row, the later wins.

  std::map<std::string, std::vector<std::string>> queries_by_client_table;  // As written. For reports only.
};

// Calls `visit` for every node of every expression.
void Visit(const Scan& scan, const std::function<void(const Expression&)>& visit);

// Canonical texts: equal ones mean equal behaviour. All but a route's are part of the stored format.
std::string Render(const std::vector<Expr>& expressions);
std::string Render(const std::vector<OutputColumn>& columns);
std::string Render(const Scan& scan);
std::string Render(const Output& output);
std::string Render(const Options& options);
std::string Render(const Route& route);  // Without its definition and priority.

}  // namespace sakia::rules
