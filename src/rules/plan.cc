#include "rules/plan.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "rules/compiler.h"
#include "rules/document.h"
#include "rules/program.h"
#include "rules/reporter.h"

namespace sakia::rules {
namespace {

// Takes apart the ":line:column: cause" of a YAML error in a file with no name.
Diagnostic FromYamlError(std::string_view message) {
  Diagnostic diagnostic{.fatal = true};
  const char* const end = message.data() + message.size();
  const char* at = std::from_chars(message.data() + 1, end, diagnostic.position.line).ptr;
  at = std::from_chars(at + 1, end, diagnostic.position.column).ptr;
  diagnostic.message.assign(at + 2, end);
  return diagnostic;
}

}  // namespace

std::shared_ptr<const Plan> Plan::Compile(std::string_view text, std::string_view default_schema,
                                          std::vector<Diagnostic>& diagnostics,
                                          const std::vector<KnownTable>* tables) {
  const Result<Yaml> root = Yaml::Parse(text, "");
  if (!root.ok()) {
    diagnostics.push_back(FromYamlError(root.status().message()));
    return nullptr;
  }
  Reporter reporter(text);
  std::unique_ptr<const Program> program =
      CompileDocument(ReadDocument(*root, reporter), default_schema, tables, reporter);
  std::ranges::move(reporter.diagnostics(), std::back_inserter(diagnostics));
  return reporter.errors() > 0 ? nullptr : std::make_shared<const Plan>(std::move(program));
}

Plan::Plan(std::unique_ptr<const Program> program) : program_(std::move(program)) {}
Plan::~Plan() = default;

const ValueOptions& Plan::value_options() const { return program_->options.values; }
std::span<const Stream> Plan::streams() const { return program_->streams; }
std::span<const Definition> Plan::definitions() const { return program_->definitions; }

std::vector<DefinitionIndex> Plan::DefinitionsReading(const TableName& table) const {
  std::vector<DefinitionIndex> reading;
  for (DefinitionIndex i = 0; i < program_->outputs.size(); ++i) {
    if (std::ranges::any_of(program_->outputs[i],
                            [&](const Output& output) { return output.scan.table->Match(table) != nullptr; }))
      reading.push_back(i);
  }
  return reading;
}

ColumnsRead Plan::ColumnsOf(const TableName& table, std::span<const DefinitionIndex> definitions) const {
  ColumnsRead read;
  const auto note = [&](const Expression& node) {
    if (node.kind == Expression::Kind::kColumn) read.named.insert(node.text);
  };
  for (const DefinitionIndex definition : definitions) {
    for (const Output& output : program_->outputs[definition]) {
      if (!output.scan.table->Match(table)) continue;
      Visit(output.scan, note);
      for (const OutputColumn& column : output.columns) {
        if (column.value) Visit(*column.value, note);
        if (!column.value) (column.fills_gaps ? read.all_but_underscored : read.all) = true;
      }
      if (std::ranges::any_of(output.columns, &OutputColumn::fills_gaps) &&
          std::ranges::count(output.columns, "id", &OutputColumn::name) == 0) {
        read.named.insert("id");
      }
    }
  }
  return read;
}

bool Plan::ReadsOnlySchema(std::string_view schema) const {
  return std::ranges::all_of(program_->outputs, [&](const std::vector<Output>& outputs) {
    return std::ranges::all_of(outputs,
                               [&](const Output& output) { return output.scan.table->schema == schema; });
  });
}

std::string Plan::TableOfIndex(DefinitionIndex index) const {
  const TablePattern& table = *program_->outputs[index].front().scan.table;
  return table.schema + '.' + table.name;
}

std::vector<TableName> Plan::NamedTables() const {
  std::set<TableName> tables;
  for (const std::vector<Output>& outputs : program_->outputs) {
    for (const Output& output : outputs) {
      if (const TablePattern& table = *output.scan.table; !table.has_wildcard())
        tables.insert({table.schema, table.name});
    }
  }
  return {tables.begin(), tables.end()};
}

Result<std::shared_ptr<const Plan>> CompilePlan(std::string_view text, std::string_view default_schema,
                                                std::string_view file) {
  std::vector<Diagnostic> diagnostics;
  if (std::shared_ptr<const Plan> plan = Plan::Compile(text, default_schema, diagnostics)) return plan;
  std::string lines;
  for (const auto& [fatal, position, message] : diagnostics) {
    if (fatal)
      lines += fmt::format("{}{}:{}:{}: {}", lines.empty() ? "" : "\n", file, position.line, position.column,
                           message);
  }
  return Status(Code::kInvalid, std::move(lines));
}

}  // namespace sakia::rules
