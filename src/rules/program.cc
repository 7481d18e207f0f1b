#include "rules/program.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/json_writer.h"

namespace sakia::rules {
namespace {

bool MatchesName(std::string_view pattern, std::string_view name) {
  return pattern.ends_with('%') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
}

}  // namespace

const TableName* TablePattern::Match(const TableName& table) const {
  const auto matches = [&](const TableName& candidate) {
    const bool system = candidate.schema.starts_with("pg_") || candidate.schema == "information_schema";
    if (system && schema.ends_with('%')) return false;
    return MatchesName(schema, candidate.schema) && MatchesName(name, candidate.name);
  };
  if (matches(table)) return &table;
  const auto parent = std::ranges::find_if(table.parents, matches);
  return parent == table.parents.end() ? nullptr : &*parent;
}

void Visit(const Scan& scan, const std::function<void(const Expression&)>& visit) {
  const auto visit_all = [&](const std::vector<Expr>& expressions) {
    for (const Expr& expression : expressions) Visit(*expression, visit);
  };
  visit_all(scan.arrays);
  for (const std::vector<Expr>& filters : scan.filters) visit_all(filters);
  visit_all(scan.keys);
  visit_all(scan.values);
}

std::string Render(const std::vector<Expr>& expressions) {
  std::string text = "[";
  for (const Expr& expression : expressions) text.append(Render(*expression)).append(";");
  return text + ']';
}

std::string Render(const std::vector<OutputColumn>& columns) {
  std::string text = "[";
  for (const OutputColumn& column : columns) {
    const std::string_view star = column.fills_gaps ? "fill *;" : "*;";
    text += column.value ? fmt::format("{}={};", JsonString(column.name), Render(*column.value)) : star;
  }
  return text + ']';
}

std::string Render(const Scan& scan) {
  std::string text =
      scan.table ? fmt::format("from {}.{}", JsonString(scan.table->schema), JsonString(scan.table->name))
                 : "from request";
  text += " each " + Render(scan.arrays);
  for (const std::vector<Expr>& filters : scan.filters) text += " where " + Render(filters);
  return fmt::format("{} keys {} values {}", text, Render(scan.keys), Render(scan.values));
}

std::string Render(const Output& output) {
  return fmt::format("{} as {} columns {}", Render(output.scan), JsonString(output.client_table),
                     Render(output.columns));
}

std::string Render(const Options& options) {
  return fmt::format("iso_timestamps={} fraction_digits={} custom_types={} fixed_json_extract={}",
                     options.values.iso_timestamps, options.values.max_fraction_digits,
                     options.values.custom_types, options.fixed_json_extract);
}

std::string Render(const Route& route) {
  std::string text = "where " + Render(route.filters);
  for (const Route::Binding& binding : route.bindings) {
    text += fmt::format("\nlet {} = {}", binding.variable, Render(*binding.value));
  }
  for (const Step& step : route.steps) {
    text += fmt::format("\njoin {} -> {} {}", fmt::join(step.keys, ","), fmt::join(step.values, ","),
                        Render(step.scan));
  }
  return fmt::format("{}\nkeys {}", text, fmt::join(route.keys, ","));
}

}  // namespace sakia::rules
