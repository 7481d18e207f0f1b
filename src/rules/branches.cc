#include "rules/branches.h"

#include <algorithm>

namespace sakia::rules {
namespace {

using Kind = Expression::Kind;
using Terms = std::vector<Expr>;  // All must hold.

// Whether this call, given its arguments, may raise an error.
bool CanFail(const Expression& node) {
  if (node.kind != Kind::kCall || !node.function->Has(Function::kCanFail)) return false;
  const Expression& json = node.Is("in each") || node.Is("not in array") ? *node.args[1] : *node.args[0];
  const bool is_path = node.Is("->") || node.Is("->>");
  if (is_path) return json.kind != Kind::kRequest || json.part == RequestPart::kUserId;
  return &json == node.args[0].get() || json.kind != Kind::kText;
}

// The operand of `term` that is a bucket's key, if it has one.
std::optional<size_t> FindKey(const Expression& term) {
  const auto found = std::ranges::find(term.args, Kind::kBucketKey, &Expression::kind);
  return found == term.args.end() ? std::nullopt : std::optional<size_t>(found - term.args.begin());
}

class Splitter {
 public:
  Splitter(FlatQuery& query, Reporter& reporter)
      : query_(query), reporter_(reporter), errors_before_(reporter.errors()) {}

  std::optional<std::vector<Branch>> Run() {
    if (!reporter_.Spend(query_.condition->size, query_.condition->span)) return std::nullopt;
    std::vector<Terms> alternatives = Expand(query_.condition, /*negated=*/false);
    Fuse(alternatives, /*nested=*/false, query_.condition->span);
    if (failed()) return std::nullopt;

    size_t output_size = 0;
    for (const OutputColumn& column : query_.columns) output_size += column.value ? column.value->size : 1;
    std::vector<Branch> branches;
    for (const Terms& terms : alternatives) {
      size_t size = output_size;
      for (const Expr& term : terms) size += term->size;
      if (!reporter_.Spend(size, query_.condition->span)) return std::nullopt;
      branches.push_back(Classify(terms));
    }
    return failed() ? std::nullopt : std::optional(std::move(branches));
  }

 private:
  bool failed() const { return reporter_.errors() > errors_before_; }

  // `condition`, or its negation, as an OR of ANDs. Logic has two values, so De Morgan's laws hold.
  std::vector<Terms> Expand(const Expr& condition, bool negated) {
    if (condition->Is("not")) return Expand(condition->args[0], !negated);
    if (condition->kind == Kind::kSubquery && !negated) return Expand(condition->args[0], false);
    if (condition->Is(negated ? "or" : "and")) return ExpandAnd(*condition, negated);
    if (!condition->Is(negated ? "and" : "or")) return {{Term(condition, negated)}};

    std::vector<Terms> alternatives;
    for (const Expr& part : condition->args) {
      std::ranges::move(Expand(part, negated), std::back_inserter(alternatives));
    }
    Fuse(alternatives, /*nested=*/true, condition->span);
    if (alternatives.size() <= kMaxBranchesPerStream) return alternatives;
    reporter_.Error(condition->span,
                    fmt::format("this has more than {} alternatives; use IN", kMaxBranchesPerStream));
    return {{}};
  }

  std::vector<Terms> ExpandAnd(const Expression& condition, bool negated) {
    std::vector<Terms> product = {{}};
    for (const Expr& part : condition.args) {
      const std::vector<Terms> factor = Expand(part, negated);
      if (product.size() * factor.size() > kMaxBranchesPerAnd) {
        reporter_.Error(condition.span,
                        fmt::format("the ORs under this AND multiply out to more than {} branches; "
                                    "use IN in place of some, or split the query",
                                    kMaxBranchesPerAnd));
        return {{}};
      }
      std::vector<Terms> next;
      for (Terms& before : product) {
        next.insert(next.end(), factor.size() - 1, before);
        next.push_back(std::move(before));
      }
      for (size_t i = 0; i < next.size(); ++i) {
        const Terms& added = factor[i % factor.size()];
        next[i].insert(next[i].end(), added.begin(), added.end());
      }
      product = std::move(next);
    }
    return product;
  }

  // Only a positive IN may be tried element by element: "some element differs" is not its negation.
  Expr Term(const Expr& test, bool negated) {
    Visit(*test, [&](const Expression& node) {
      if (node.kind != Kind::kSubquery) return;
      reporter_.Error(node.span,
                      "a subquery can only stand under AND and OR, never under NOT or in another "
                      "expression; select the rows that are allowed instead");
    });
    if (negated) return MakeOperation("not", {test}, test->span);
    if (!test->Is("in array") && !test->Is("&&")) return test;

    const bool is_in = test->Is("in array");
    const std::set<Source> left = query_.SourcesOf(*test->args[0]);
    const std::set<Source> right = query_.SourcesOf(*test->args[1]);
    const bool one_source = left.empty() || right.empty() || left == right;
    if (query_.dialect != Dialect::kEdition3) {
      if (one_source && !FindKey(*test)) return test;
    } else if (one_source && !(is_in && left.contains(kRequest))) {
      return MakeOperation(is_in ? "in each" : "&& each", test->args, test->span);
    }
    return MakeOperation("=", {is_in ? test->args[0] : EachValue(test->args[0]), EachValue(test->args[1])},
                         test->span);
  }

  Expr EachValue(Expr array) {
    const Span span = array->span;
    if (query_.dialect != Dialect::kEdition3) {
      const bool from_request = query_.SourcesOf(*array).contains(kRequest);
      array = MakeOperation(from_request ? "array or null" : "array or error", {array}, span);
    }
    const std::optional<int> place = query_.AddEach(std::move(array), span, reporter_);
    return place ? Make({Kind::kElementValue, span, *place}) : MakeLiteral({});
  }

  // Whether a branch with `node` in it must not be fused. An error empties a whole branch, so `nested` ORs,
  // whose branches may yet gain other terms, keep apart what can fail.
  bool StaysApart(const Expression& node, bool nested) const {
    // A json_each with no rows, or one that fails, must not empty a branch that does not mention it.
    if (node.is_element() || node.kind == Kind::kBucketKey) return true;
    if (query_.dialect == Dialect::kBuckets || !CanFail(node)) return false;
    return nested || node.Is("in each") || node.Is("&& each");
  }

  // Makes one branch of those that test only one and the same table, or only the request.
  void Fuse(std::vector<Terms>& alternatives, bool nested, Span span) {
    std::map<Source, std::vector<Terms>> fusable;
    std::erase_if(alternatives, [&](const Terms& terms) {
      std::set<Source> sources;
      bool apart = false;
      for (const Expr& term : terms) {
        sources.merge(query_.SourcesOf(*term));
        Visit(*term, [&](const Expression& node) { apart = apart || StaysApart(node, nested); });
      }
      if (apart || sources.size() != 1) return false;
      fusable[*sources.begin()].push_back(terms);
      return true;
    });
    for (auto& [source, group] : fusable) {
      if (group.size() == 1) {
        alternatives.push_back(std::move(group[0]));
        continue;
      }
      std::vector<Expr> options;
      for (Terms& terms : group) options.push_back(Combine("and", std::move(terms), span));
      Expr fused = Combine("or", std::move(options), span);
      if (!reporter_.Spend(fused->size, span)) fused = MakeLiteral({});
      alternatives.push_back({std::move(fused)});
    }
  }

  Branch Classify(const Terms& terms) {
    // A json_each over a literal joins the table that it is compared with, and so adds no buckets.
    std::map<Source, Source> adopted;
    for (const Expr& term : terms) {
      const std::set<Source> sources = query_.SourcesOf(*term);
      const auto table = std::ranges::find_if(sources, [&](Source source) { return query_.IsTable(source); });
      for (const Source source : sources) {
        if (table != sources.end() && source != kRequest && query_.items[source].is_literal)
          adopted.emplace(source, *table);
      }
    }
    const auto sources_of = [&](const Expr& expression) {
      std::set<Source> sources;
      for (const Source source : query_.SourcesOf(*expression))
        sources.insert(adopted.contains(source) ? adopted[source] : source);
      return sources;
    };

    Branch branch;
    std::set<Source> mentioned;
    for (const Expr& term : terms) {
      const std::set<Source> sources = sources_of(term);
      mentioned.merge(query_.SourcesOf(*term));
      if (const std::optional<size_t> key = FindKey(*term)) {  // It can match a constant too.
        branch.matches.push_back(
            {Side{query_.synced, term->args[1 - *key]}, Side{kRequest, term->args[*key]}});
      } else if (sources.size() <= 1) {
        branch.filters[sources.empty() ? query_.synced : *sources.begin()].push_back(term);
      } else if (!term->Is("=")) {
        reporter_.Error(term->span,
                        "a table can be compared with the request or another table only by =, IN or &&, "
                        "and never under NOT, because buckets are found by equal keys");
      } else if (const std::set a = sources_of(term->args[0]), b = sources_of(term->args[1]);
                 a.size() > 1 || b.size() > 1) {
        reporter_.Error(term->args[a.size() > 1 ? 0 : 1]->span,
                        "each side of = must read one table or only the "
                        "request; move the other value across the =");
      } else if (sources.contains(kRequest) && !query_.IsTable(*sources.rbegin())) {
        reporter_.Error(term->span,
                        "a request value cannot be looked for in a JSON array from the request or a "
                        "literal; write value IN ARRAY['a', 'b']");
      } else {
        branch.matches.push_back({Side{*a.begin(), term->args[0]}, Side{*b.begin(), term->args[1]}});
      }
    }
    mentioned.insert(query_.synced);
    mentioned.erase(kRequest);
    if (mentioned.size() > kMaxTablesPerBranch) {
      reporter_.Error(
          query_.condition->span,
          fmt::format("this joins more than {} tables and arrays; join fewer", kMaxTablesPerBranch));
    }
    if (branch.matches.size() > kMaxMatchesPerBranch) {
      reporter_.Error(query_.condition->span,
                      fmt::format("this matches more than {} pairs of values under one AND; match fewer",
                                  kMaxMatchesPerBranch));
    }
    return branch;
  }

  FlatQuery& query_;
  Reporter& reporter_;
  size_t errors_before_;
};

}  // namespace

std::optional<std::vector<Branch>> SplitIntoBranches(FlatQuery& query, Reporter& reporter) {
  return Splitter(query, reporter).Run();
}

}  // namespace sakia::rules
