#include "rules/dialect.h"

#include <algorithm>
#include <array>

#include "rules/flat_query.h"
#include "rules/parser.h"

namespace sakia::rules {
namespace {

constexpr auto kEdition3Operators =
    std::to_array<std::string_view>({"between", "is true", "is false", "unary +", "%", "&", "|", "<<", ">>"});

class SyntaxChecker {
 public:
  SyntaxChecker(Dialect dialect, Reporter& reporter) : dialect_(dialect), reporter_(reporter) {}

  void Check(const Select& select) {
    if (select.distinct) Refuse(select.span, "DISTINCT");
    if (select.from.size() > 1) Refuse(select.from[1].span, "a join");
    for (const FromItem& item : select.from) {
      if (item.select) Refuse(item.span, "a subquery in FROM");
      if (!item.column_aliases.empty()) Refuse(item.span, "a list of column names");
      if (item.call && dialect_ == Dialect::kEdition2) Refuse(item.span, "a function in FROM");
      if (item.call) Check(*item.call, /*in_condition=*/false);
    }
    for (const SelectColumn& column : select.columns) Check(column.value, /*in_condition=*/false);
    for (const Syntax& condition : select.conditions) Check(condition, /*in_condition=*/true);
  }

 private:
  void Refuse(Span span, std::string_view what) {
    reporter_.Error(span, fmt::format("{} is only for edition 3 streams; {}", what,
                                      dialect_ == Dialect::kBuckets ? "do without it, or move to those"
                                                                    : "set `edition: 3`"));
  }

  void Check(const Syntax& syntax, bool in_condition) {
    using Kind = Syntax::Kind;
    if (syntax.kind == Kind::kCase || syntax.kind == Kind::kSimpleCase) Refuse(syntax.span, "CASE");
    if (syntax.kind == Kind::kList) Refuse(syntax.span, "a list with ARRAY or ROW");
    if (syntax.kind == Kind::kOperator) CheckOperator(syntax, in_condition);
    if (syntax.kind == Kind::kSubquery) CheckSubquery(syntax);
    if (syntax.reads_metadata()) Refuse(syntax.span, "this function");
    for (const Syntax& arg : syntax.args) Check(arg, in_condition);
  }

  void CheckOperator(const Syntax& syntax, bool in_condition) {
    if (std::ranges::count(kEdition3Operators, syntax.name) > 0) {
      Refuse(syntax.span, "this operator");
    } else if (dialect_ == Dialect::kBuckets && (syntax.name == "not in" || syntax.name == "&&")) {
      reporter_.Error(syntax.span, "this operator is only for streams; use IN, under NOT if need be");
    } else if (syntax.name == "&&" && !in_condition) {
      Refuse(syntax.span, "&& outside WHERE");
    } else if (syntax.name.starts_with("->") && syntax.args[1].kind != Syntax::Kind::kText) {
      reporter_.Error(syntax.args[1].span, "before edition 3, a path is text; put this in single quotes");
    }
  }

  void CheckSubquery(const Syntax& subquery) {
    if (dialect_ == Dialect::kBuckets) {
      reporter_.Error(subquery.span, "a subquery is only for streams; make it a query under `parameters`");
    } else if (in_subquery_) {
      Refuse(subquery.span, "a subquery in a subquery");
    } else if (subquery.select->from.empty()) {
      Refuse(subquery.span, "a subquery without FROM");
    } else {
      in_subquery_ = true;
      Check(*subquery.select);
      in_subquery_ = false;
    }
  }

  Dialect dialect_;
  Reporter& reporter_;
  bool in_subquery_ = false;
};

// Whether `condition` matches a subquery's table with the request.
bool MatchesRequest(const Expression& condition, const FlatQuery& query, Reporter& reporter) {
  if (query.SourcesOf(condition).size() < 2) return false;
  const bool looks_in_column = (condition.Is("in array") || condition.Is("&&")) &&
                               query.SourcesOf(*condition.args[0]).contains(kRequest);
  if (condition.Is("and")) {
    for (const Expr& part : condition.args) MatchesRequest(*part, query, reporter);
  } else if (!condition.Is("=") && !looks_in_column) {
    reporter.Error(condition.span,
                   "in edition 2, a subquery can only test the request by `column = value` and `value IN "
                   "column`, joined by AND; set `edition: 3`");
  }
  return true;
}

void CheckLookup(const Expression& subquery, const FlatQuery& query, Reporter& reporter) {
  const bool has_where = subquery.args[0]->Is("and");
  const Expression& test = has_where ? *subquery.args[0]->args.back() : *subquery.args[0];
  const bool overlaps = test.Is("in array");
  const std::set<Source> tested = query.SourcesOf(*test.args[overlaps ? 1 : 0]);
  const Expression& selected = *test.args[overlaps ? 0 : 1];

  const bool matches = has_where && MatchesRequest(*subquery.args[0]->args[0], query, reporter);
  const bool by_row = tested == std::set{query.synced} || (overlaps && tested.empty());
  const bool by_request = !overlaps && tested == std::set{kRequest};
  if (query.SourcesOf(selected).contains(kRequest)) {
    reporter.Error(selected.span, "in edition 2, a subquery cannot select a request value; select a column");
  } else if (!by_row && !by_request) {
    reporter.Error(
        subquery.span,
        "in edition 2, only a value of the row, or a request value before IN, can be looked for in "
        "a subquery; set `edition: 3`");
  } else if (!matches && !by_request) {
    reporter.Error(subquery.span,
                   "in edition 2, a subquery must match a column with a request value, such as "
                   "auth.user_id(); add that, or set `edition: 3`");
  }
}

}  // namespace

bool CheckSyntax(const Select& select, Dialect dialect, Reporter& reporter) {
  const size_t errors_before = reporter.errors();
  if (dialect != Dialect::kEdition3) SyntaxChecker(dialect, reporter).Check(select);
  return reporter.errors() == errors_before;
}

bool CheckEdition2Subqueries(const FlatQuery& query, Reporter& reporter) {
  const size_t errors_before = reporter.errors();
  Visit(*query.condition, [&](const Expression& node) {
    if (node.kind == Expression::Kind::kSubquery) CheckLookup(node, query, reporter);
  });
  return reporter.errors() == errors_before;
}

}  // namespace sakia::rules
