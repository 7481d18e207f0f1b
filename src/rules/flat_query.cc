#include "rules/flat_query.h"

namespace sakia::rules {

std::set<Source> FlatQuery::SourcesOf(const Expression& expression) const {
  std::set<Source> sources;
  Visit(expression, [&](const Expression& node) {
    if (node.kind == Expression::Kind::kRequest || node.kind == Expression::Kind::kBucketKey)
      sources.insert(kRequest);
    if (node.reads_table() || node.is_element()) sources.insert(items[node.place].source);
  });
  return sources;
}

std::optional<int> FlatQuery::AddEach(Expr array, Span span, Reporter& reporter) {
  const std::set<Source> sources = SourcesOf(*array);
  if (sources.size() > 1) {
    reporter.Error(array->span,
                   "an array must come from one table or from the request, not from both or several");
    return std::nullopt;
  }
  const int place = static_cast<int>(items.size());
  const bool stands_alone = sources.empty() || sources.contains(kRequest);
  items.push_back({.span = span,
                   .source = stands_alone ? place : *sources.begin(),
                   .array = std::move(array),
                   .is_literal = sources.empty()});
  return place;
}

}  // namespace sakia::rules
