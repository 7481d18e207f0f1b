#include "rules/bucket_queries.h"

#include <algorithm>
#include <map>

#include "rules/branches.h"
#include "rules/chain.h"

namespace sakia::rules {
namespace {

using Kind = Expression::Kind;

// What a condition asks for besides the row: keys in a data query, request values in a parameter query.
struct Inputs {
  std::set<std::string> values;
  std::set<std::string> arrays;  // Those that a row's value is looked for in.
  bool expands_row = false;      // Whether one is looked for in an array of the row.
};

// Checks that every way to meet a condition matches the same inputs, so that none lets a row in without them.
class MatchChecker {
 public:
  MatchChecker(const FlatQuery& query, Reporter& reporter) : query_(query), reporter_(reporter) {}

  std::optional<Inputs> Run() {
    Inputs inputs = Check(*query_.condition);
    if (inputs.arrays.size() > 1) {
      Fail(query_.condition->span, "only one IN can look in an array from the request; move to streams");
    }
    return failed_ ? std::nullopt : std::optional(std::move(inputs));
  }

 private:
  Inputs Fail(Span span, std::string_view message) {
    if (!std::exchange(failed_, true)) reporter_.Error(span, message);
    return {};
  }

  bool ReadsOnlyRow(const Expression& value) const { return !query_.SourcesOf(value).contains(kRequest); }

  // A key on its own, or any expression over the request.
  bool IsInput(const Expression& value) const {
    if (value.kind == Kind::kBucketKey) return true;
    return query_.SourcesOf(value) == std::set{kRequest} && !Contains(value, Kind::kBucketKey);
  }

  static std::string NameOf(const Expression& input) {
    if (input.kind == Kind::kBucketKey) return input.text;
    std::string name = Render(input);
    Visit(input, [&](const Expression& node) {
      if (node.kind == Kind::kRequest) name += node.text;
    });
    return name;
  }

  Inputs Check(const Expression& condition) {
    if (ReadsOnlyRow(condition)) return {};
    if (IsInput(condition) && condition.kind != Kind::kBucketKey) return {.values = {NameOf(condition)}};
    if (condition.Is("and")) return CheckAnd(condition);
    if (condition.Is("or")) return CheckOr(condition);
    if (condition.Is("=") || condition.Is("in array")) {
      const Expression& left = *condition.args[0];
      const Expression& right = *condition.args[1];
      if (IsInput(left) && ReadsOnlyRow(right)) {
        return {.values = {NameOf(left)}, .expands_row = !condition.Is("=")};
      }
      if (ReadsOnlyRow(left) && IsInput(right)) {
        if (condition.Is("=")) return {.values = {NameOf(right)}};
        if (right.kind != Kind::kBucketKey) return {.arrays = {NameOf(right)}};
      }
    }
    return Fail(condition.span,
                Contains(condition, Kind::kBucketKey)
                    ? "a key can only be used as `value = bucket.key` or `bucket.key IN array`, and never "
                      "under NOT; compute it in the parameter query"
                    : "a row can be compared with the request only by = or IN, and never under NOT, because "
                      "buckets are found by equal keys");
  }

  Inputs CheckAnd(const Expression& condition) {
    Inputs all;
    for (const Expr& part : condition.args) {
      Inputs more = Check(*part);
      if (all.expands_row && more.expands_row) {
        Fail(part->span, "only one IN under an AND can look in an array of the row; move to streams");
      }
      all.values.merge(more.values);
      all.arrays.merge(more.arrays);
      all.expands_row = all.expands_row || more.expands_row;
    }
    return all;
  }

  Inputs CheckOr(const Expression& condition) {
    Inputs first = Check(*condition.args[0]);
    for (const Expr& part : std::span(condition.args).subspan(1)) {
      const Inputs other = Check(*part);
      if (other.values != first.values || other.arrays != first.arrays) {
        Fail(part->span,
             "both sides of an OR must use the same keys or request values; write a query for each side");
      }
      first.expands_row = first.expands_row || other.expands_row;
    }
    return first;
  }

  const FlatQuery& query_;
  Reporter& reporter_;
  bool failed_ = false;
};

// Adds the largest parts of `expression` that read only the row and may raise an error.
void FindFallible(const Expr& expression, const FlatQuery& query, std::vector<Expr>& found) {
  if (query.SourcesOf(*expression) != std::set{query.synced}) {
    for (const Expr& arg : expression->args) FindFallible(arg, query, found);
    return;
  }
  bool fallible = false;
  Visit(*expression, [&](const Expression& node) {
    fallible = fallible || (node.kind == Kind::kCall && node.function->Has(Function::kCanFail));
  });
  if (fallible) found.push_back(expression);
}

// An error on one side of an OR takes the row out of the whole query, and not only out of that branch.
std::optional<std::vector<Branch>> SplitAsOne(FlatQuery& query, Reporter& reporter) {
  std::optional<std::vector<Branch>> branches = SplitIntoBranches(query, reporter);
  if (!branches || branches->size() == 1) return branches;
  std::vector<Expr> fallible;
  FindFallible(query.condition, query, fallible);
  for (const Item& item : query.items) {
    if (item.array) FindFallible(item.array, query, fallible);
  }
  if (fallible.empty()) return branches;

  const Expr guard = MakeOperation("evaluates", std::move(fallible), query.condition->span);
  if (!reporter.Spend(guard->size * branches->size(), guard->span)) return std::nullopt;
  for (Branch& branch : *branches) branch.filters[query.synced].push_back(guard);
  return branches;
}

// The branches of a parameter query, before its columns are matched with keys.
std::optional<std::vector<Branch>> SplitParameterQuery(FlatQuery& query, Reporter& reporter) {
  if (query.items.empty()) return {{Branch{.filters = {{kRequest, {query.condition}}}}}};
  if (!query.IsTable(0)) {
    // Nothing is stored, so elements and other request values mix freely. An empty array selects nothing.
    const Expr element = MakeOperation("evaluates", {Make({Kind::kElementValue})}, {});
    return {{Branch{.filters = {{0, {query.condition, element}}}}}};
  }
  query.synced = 0;
  if (!MatchChecker(query, reporter).Run()) return std::nullopt;
  std::optional<std::vector<Branch>> branches = SplitAsOne(query, reporter);
  if (!branches) return branches;
  for (Branch& branch : *branches) branch.filters.try_emplace(0);  // It needs a row, even if none is tested.
  return branches;
}

std::optional<int> ReadPriority(const Expression& value, Reporter& reporter) {
  if (const Value number = value.constant; value.kind == Kind::kConstant &&
                                           number.type() == ValueType::kInteger && number.integer() >= 0 &&
                                           number.integer() <= 3) {
    return static_cast<int>(number.integer());
  }
  reporter.Error(value.span, "_priority must be written as 0, 1, 2 or 3");
  return std::nullopt;
}

// Plans the route as that of a stream which syncs a table with one column for each key.
Route PlanRoute(const FlatQuery& query, Branch branch, const std::map<std::string, Side>& keys) {
  for (const auto& [name, side] : keys) {
    const Expr column = Make({.kind = Kind::kColumn, .place = query.synced, .text = name});
    branch.matches.push_back({Side{query.synced, column}, side});
  }
  PlannedBranch planned = PlanBranch(query, branch);
  std::map<std::string, Variable> by_name;
  for (size_t i = 0; i < keys.size(); ++i) by_name[planned.output.scan.keys[i]->text] = planned.route.keys[i];
  planned.route.keys.clear();
  for (const auto& [name, variable] : by_name) planned.route.keys.push_back(variable);
  return std::move(planned.route);
}

// Plans the output as that of a stream which matches the row with a request value for each key.
Output PlanOutput(const FlatQuery& query, const Branch& branch) {
  PlannedBranch planned = PlanBranch(query, branch);
  Scan& scan = planned.output.scan;
  std::map<std::string, Expr> by_name;
  for (const Route::Binding& binding : planned.route.bindings) {
    const Expr& value =
        scan.keys[std::ranges::find(planned.route.keys, binding.variable) - planned.route.keys.begin()];
    // Two values that match one key must be equal.
    if (const auto [first, is_new] = by_name.emplace(binding.value->text, value); !is_new) {
      scan.filters.back().push_back(MakeOperation("=", {first->second, value}, value->span));
    }
  }
  scan.keys.clear();
  for (const auto& [name, value] : by_name) scan.keys.push_back(value);
  return std::move(planned.output);
}

}  // namespace

std::optional<ParameterQuery> PlanParameterQuery(FlatQuery query, Reporter& reporter) {
  const size_t errors_before = reporter.errors();
  ParameterQuery planned;
  std::map<std::string, Side> keys;
  size_t keys_size = 0;
  for (const auto& [name, value, fills_gaps] : std::exchange(query.columns, {})) {
    if (name == "_priority") {
      planned.priority = ReadPriority(*value, reporter);
      continue;
    }
    const bool reads_from = query.SourcesOf(*value).contains(0);
    if (reads_from && query.IsTable(0) && value->kind != Kind::kColumn) {
      reporter.Error(value->span,
                     "a parameter query cannot compute with its table's columns; select one as it is");
    }
    keys[name] = {reads_from ? 0 : kRequest, value};
    keys_size += value->size;
    planned.keys.insert(name);
  }
  if (keys.size() > kMaxMatchesPerBranch) {
    reporter.Error(query.condition->span,
                   fmt::format("a bucket has at most {} keys; select fewer columns", kMaxMatchesPerBranch));
  }
  std::optional<std::vector<Branch>> branches = SplitParameterQuery(query, reporter);
  if (reporter.errors() > errors_before ||
      !reporter.Spend(keys_size * branches->size(), query.condition->span))
    return std::nullopt;

  query.synced = static_cast<Source>(query.items.size());
  query.items.push_back({.source = query.synced, .table = TablePattern()});
  for (Branch& branch : *branches) planned.routes.push_back(PlanRoute(query, std::move(branch), keys));
  return planned;
}

std::optional<std::vector<Output>> PlanDataQuery(FlatQuery query, const KeyNames& keys, Reporter& reporter) {
  const size_t errors_before = reporter.errors();
  Visit(*query.condition, [&](const Expression& node) {
    if (node.kind != Kind::kBucketKey || keys.contains(node.text)) return;
    reporter.Error(node.span, "the parameter queries select no key of this name; add it to them");
  });
  const std::optional<Inputs> inputs = MatchChecker(query, reporter).Run();
  for (const std::string& key : keys) {
    if (!inputs || inputs->values.contains(key)) continue;
    reporter.Error(query.condition->span,
                   fmt::format("a data query must match every key; add `column = bucket.{}` to WHERE", key));
  }
  if (reporter.errors() > errors_before) return std::nullopt;

  const std::optional<std::vector<Branch>> branches = SplitAsOne(query, reporter);
  if (!branches) return std::nullopt;
  std::vector<Output> outputs;
  for (const Branch& branch : *branches) {
    outputs.push_back(PlanOutput(query, branch));
    SAKIA_CHECK(outputs.back().scan.keys.size() == keys.size());
  }
  return outputs;
}

}  // namespace sakia::rules
