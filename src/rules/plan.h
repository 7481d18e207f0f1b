// A compiled sync config. Every query dialect lowers to this one plan. No I/O happens in this folder.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "base/status.h"
#include "base/table.h"
#include "base/yaml.h"

namespace sakia::rules {

// A place in Plan::definitions().
using DefinitionIndex = uint32_t;

// Something that replication keeps: one source of buckets, or one parameter index.
struct Definition {
  enum class Kind : uint8_t { kBuckets, kIndex };

  Kind kind = Kind::kBuckets;
  // The first stream that uses it. For people only.
  std::string label;
  // Equal, within a config and across configs and releases, exactly when the same source rows give the same
  // output. Stored data is matched to a plan by this, so its recipe is part of the stored format.
  Digest fingerprint;
};

// A stream, or an entry of bucket_definitions, which clients see as a stream that they get by default.
struct Stream {
  std::string name;
  bool auto_subscribe = false;
  int priority = 3;
};

struct Diagnostic {
  bool fatal = false;
  TextPosition position;
  std::string message;  // Cause and cure, without the position.
};

// A table that the source has, to check a config against.
struct KnownTable {
  struct Problem {
    bool fatal = false;
    std::string message;
  };

  TableName name;
  std::vector<std::string> columns;  // Empty if they are not known.
  std::vector<Problem> problems;     // Reported wherever a query reads it.
};

// What some definitions read of one table.
struct ColumnsRead {
  bool through_star() const { return all || all_but_underscored; }
  bool Includes(std::string_view column) const {
    return all || (all_but_underscored && !column.starts_with('_')) || named.contains(column);
  }

  std::set<std::string_view> named;  // Before edition 3, `*` alone names `id`. They point into the plan.
  bool all = false;
  bool all_but_underscored = false;
};

struct Program;

// Immutable, and safe to share between threads.
class Plan {
 public:
  // Adds every problem found to `diagnostics`, in file order. Null if any is fatal.
  // `default_schema` is where unqualified table names are. With `tables`, which is all that the source has,
  // the tables and columns that queries name are checked too.
  static std::shared_ptr<const Plan> Compile(std::string_view text, std::string_view default_schema,
                                             std::vector<Diagnostic>& diagnostics,
                                             const std::vector<KnownTable>* tables = nullptr);

  explicit Plan(std::unique_ptr<const Program> program);
  ~Plan();

  const ValueOptions& value_options() const;
  std::span<const Stream> streams() const;          // In config order.
  std::span<const Definition> definitions() const;  // No two have the same fingerprint.

  // The definitions that read `table`, ascending. Empty if the config ignores it.
  std::vector<DefinitionIndex> DefinitionsReading(const TableName& table) const;
  ColumnsRead ColumnsOf(const TableName& table, std::span<const DefinitionIndex> definitions) const;
  // Whether any definition reads `column`, by name or through `*`.
  bool ReadsColumn(const TableName& table, std::string_view column) const {
    return ColumnsOf(table, DefinitionsReading(table)).Includes(column);
  }
  // The tables that queries name without a wildcard, to warn about those that the source lacks.
  std::vector<TableName> NamedTables() const;
  // Whether every query reads from this very schema.
  bool ReadsOnlySchema(std::string_view schema) const;
  // What a parameter index is made from, as `schema.table`. For people only.
  std::string TableOfIndex(DefinitionIndex index) const;

  // For the evaluator and the resolver.
  const Program& program() const { return *program_; }

 private:
  std::unique_ptr<const Program> program_;
};

// Plan::Compile for callers that only want the plan: kInvalid lists the fatal problems, one a line, each as
// "`file`:line:column: message".
Result<std::shared_ptr<const Plan>> CompilePlan(std::string_view text, std::string_view default_schema,
                                                std::string_view file);

}  // namespace sakia::rules
