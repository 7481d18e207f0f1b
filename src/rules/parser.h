// SQL text -> syntax tree. The grammar is that of edition 3, of which the older dialects use a part.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/value.h"
#include "rules/dialect.h"
#include "rules/reporter.h"

namespace sakia::rules {

struct Select;

// An expression as written.
struct Syntax {
  enum class Kind : uint8_t {
    kConstant,    // NULL or a number.
    kText,        // The text is `name`.
    kColumn,      // `qualifier.name`.
    kStar,        // `qualifier.*`.
    kCall,        // `qualifier.name(args)`.
    kOperator,    // `name` is "in", "not in" or one that FindOperator knows.
    kCase,        // WHEN and THEN in pairs, then ELSE.
    kSimpleCase,  // The same, after the value that is tested.
    kList,        // ARRAY[args] or ROW(args).
    kSubquery,
  };

  bool IsOperator(std::string_view wanted) const { return kind == Kind::kOperator && name == wanted; }
  bool reads_metadata() const {
    return kind == Kind::kCall && !qualifier.empty() &&
           (name == "schema" || name == "table_name" || name == "table_suffix");
  }

  Kind kind = Kind::kConstant;
  Span span;
  std::string name;
  std::string qualifier;  // May be empty.
  Value constant;
  std::vector<Syntax> args;
  std::unique_ptr<Select> select;
  int height = 1;
};

struct SelectColumn {
  Syntax value;
  std::string alias;  // May be empty.
};

// A table or CTE (`schema.name`), a table function (`call`) or a subquery (`select`).
struct FromItem {
  Span span;
  std::string schema;
  std::string name;
  std::optional<Syntax> call;
  std::unique_ptr<Select> select;

  std::string alias;
  bool alias_is_quoted = false;
  std::vector<std::string> column_aliases;
};

struct Select {
  Span span;
  bool distinct = false;
  std::vector<SelectColumn> columns;
  std::vector<FromItem> from;
  std::vector<Syntax> conditions;  // Each ON, and WHERE.
};

// Null if an error was reported.
std::unique_ptr<Select> ParseSelect(Span sql, Dialect dialect, Reporter& reporter);

}  // namespace sakia::rules
