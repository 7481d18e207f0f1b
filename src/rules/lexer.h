// SQL text -> tokens.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rules/dialect.h"
#include "rules/reporter.h"

namespace sakia::rules {

struct Token {
  enum class Kind : uint8_t {
    kWord,  // Unquoted, and folded to lower case.
    kQuotedName,
    kText,
    kNumber,  // Without a sign.
    kSymbol,
    kEnd,
  };

  Kind kind = Kind::kEnd;
  std::string text;  // With quotes and escapes undone.
  Span span;
};

// The tokens of the first statement in `sql`, then one kEnd. Nothing if an error was reported.
std::optional<std::vector<Token>> Tokenize(Span sql, Dialect dialect, Reporter& reporter);

// Lowers ASCII letters, as Postgres does to an unquoted name.
std::string FoldCase(std::string_view name);

}  // namespace sakia::rules
