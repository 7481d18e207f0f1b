#include "admin/config_report.h"

#include <algorithm>
#include <map>
#include <set>

#include "admin/status_report.h"
#include "rules/program.h"

namespace sakia {
namespace {

using rules::TablePattern;

std::string Located(const rules::Diagnostic& diagnostic) {
  return fmt::format("line {}, column {}: {}", diagnostic.position.line, diagnostic.position.column,
                     diagnostic.message);
}

// Turns ascending positions into offsets in UTF-16 units, which is how editors in JavaScript count.
class Locator {
 public:
  explicit Locator(std::string_view text) : rest_(text) {
    if (rest_.starts_with("\xef\xbb\xbf")) Step();
    at_ = {};
  }

  // From `position` to the end of the word there.
  JsonText Locate(TextPosition position) {
    while (!rest_.empty() && std::pair(at_.line, at_.column) < std::pair(position.line, position.column))
      Step();
    Locator end = *this;
    while (!end.rest_.empty() && std::string_view(" \t\r\n,").find(end.rest_[0]) == std::string_view::npos &&
           end.offset_ - offset_ < kLongestWord) {
      end.Step();
    }
    return JsonText::Object({{"start_offset", offset_}, {"end_offset", end.offset_}});
  }

 private:
  static constexpr size_t kLongestWord = 200;

  void Step() {
    const size_t bytes = std::clamp(std::countl_one(static_cast<uint8_t>(rest_[0])), 1, 4);
    at_ = rest_[0] == '\n' ? TextPosition{at_.line + 1, 1} : TextPosition{at_.line, at_.column + 1};
    offset_ += bytes == 4 ? 2 : 1;
    rest_.remove_prefix(std::min(bytes, rest_.size()));
  }

  std::string_view rest_;
  TextPosition at_;
  size_t offset_ = 0;
};

std::vector<TablePattern> PatternsOf(const rules::Plan& plan) {
  std::set<std::pair<std::string, std::string>> seen;
  std::vector<TablePattern> patterns;
  for (const std::vector<rules::Output>& outputs : plan.program().outputs) {
    for (const rules::Output& output : outputs) {
      if (seen.emplace(output.scan.table->schema, output.scan.table->name).second)
        patterns.push_back(*output.scan.table);
    }
  }
  return patterns;
}

// One for each table that matches. A plain name that matches none gets one too, which says so.
std::vector<JsonText> Matches(const Validation& validation, const TablePattern& pattern) {
  struct Found {
    std::vector<std::string> key;
    std::vector<Alert> problems;
  };
  std::map<TableName, Found> found;
  if (validation.catalog.ok()) {
    for (const SourceTablePtr& table : validation.catalog->tables) {
      if (pattern.Match(table->name)) found[table->name].key = table->key_columns;
    }
    for (const Catalog::Problem& problem : validation.catalog->problems) {
      if (pattern.Match(problem.table))
        found[problem.table].problems.push_back(
            {problem.is_error() ? LogLevel::kError : LogLevel::kWarning, problem.message});
    }
  }
  if (found.empty() && !pattern.has_wildcard()) {
    found[{pattern.schema, pattern.name}].problems = {
        validation.catalog.ok()
            ? Alert{LogLevel::kWarning,
                    fmt::format("the source has no table {}.{}", pattern.schema, pattern.name)}
            : Alert{LogLevel::kError, std::string(validation.catalog.status().message())}};
  }

  const rules::Plan& plan = *validation.plan;
  std::vector<JsonText> tables;
  for (const auto& [name, table] : found) {
    const auto feeds = [&](rules::Definition::Kind kind) {
      return std::ranges::any_of(plan.DefinitionsReading(name),
                                 [&](auto index) { return plan.definitions()[index].kind == kind; });
    };
    tables.push_back(JsonText::Object({{"schema", name.schema},
                                       {"name", name.name},
                                       {"pattern", If(pattern.has_wildcard(), pattern.name)},
                                       {"replication_id", table.key},
                                       {"data_queries", feeds(rules::Definition::Kind::kBuckets)},
                                       {"parameter_queries", feeds(rules::Definition::Kind::kIndex)},
                                       {"errors", JsonText::List(table.problems, ProblemJson)}}));
  }
  return tables;
}

JsonText SourceTableJson(const Validation& validation, const TablePattern& pattern) {
  const std::vector<JsonText> tables = Matches(validation, pattern);
  const bool is_one = !pattern.has_wildcard() && tables.size() == 1;
  return JsonText::Object(
      {{"schema", pattern.schema},
       {"pattern", pattern.name},
       {"wildcard", pattern.has_wildcard()},
       is_one ? JsonText::Member("table", tables.front()) : JsonText::Member("tables", tables)});
}

}  // namespace

std::vector<JsonText> ProblemsJson(const Validation& validation, std::string_view config) {
  std::vector<JsonText> problems;
  problems.reserve(validation.diagnostics.size() + 1);
  Locator locator(config);
  for (const rules::Diagnostic& diagnostic : validation.diagnostics) {
    problems.push_back(JsonText::Object({{"level", diagnostic.fatal ? "fatal" : "warning"},
                                         {"message", Located(diagnostic)},
                                         {"location", locator.Locate(diagnostic.position)}}));
  }
  if (const Status status = validation.catalog.status(); !status.ok())
    problems.push_back(ProblemJson({LogLevel::kError, std::string(status.message())}));
  return problems;
}

std::vector<JsonText> TablesJson(const Validation& validation) {
  std::vector<JsonText> tables;
  for (const TablePattern& pattern : PatternsOf(*validation.plan))
    std::ranges::move(Matches(validation, pattern), std::back_inserter(tables));
  return tables;
}

std::vector<JsonText::Member> RulesReport(const Validation& validation) {
  if (!validation.plan) {
    std::vector<std::string> errors;
    for (const rules::Diagnostic& diagnostic : validation.diagnostics) {
      if (diagnostic.fatal) errors.push_back(Located(diagnostic));
    }
    return {{"valid", false}, {"errors", errors}};
  }
  const rules::Plan& plan = *validation.plan;
  std::vector<JsonText::Member> data_tables;
  for (const auto& [table, queries] : plan.program().queries_by_client_table) {
    data_tables.emplace_back(table, JsonText::List(queries, [](const std::string& query) {
                               return JsonText::Object({{"query", query}});
                             }));
  }
  return {{"valid", true},
          {"bucket_definitions",
           JsonText::List(plan.streams(), [](const auto& stream) { return "stream " + stream.name; })},
          {"source_tables",
           JsonText::List(PatternsOf(plan), std::bind_front(SourceTableJson, std::cref(validation)))},
          {"data_tables", JsonText::Object(data_tables)}};
}

}  // namespace sakia
