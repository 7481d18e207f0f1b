// Expressions with their names resolved: the one form that every dialect lowers to.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"
#include "rules/functions.h"
#include "rules/reporter.h"

namespace sakia::rules {

struct Expression;
using Expr = std::shared_ptr<const Expression>;

enum class RequestPart : uint8_t { kUserId, kClaims, kConnection, kSubscription };

struct Expression {
  enum class Kind : uint8_t {
    kConstant,  // NULL or a number.
    kText,
    kColumn,    // `text` is its name.
    kMetadata,  // `text` is "schema", "table_name" or "table_suffix".
    kElementKey,
    kElementValue,
    kRequest,    // `part`. `text` is the qualifier that it was spelled with.
    kBucketKey,  // Only while planning: `bucket.text`.
    kCall,
    kCase,      // WHEN and THEN in pairs, then ELSE.
    kSubquery,  // Only while planning: some row of a subquery meets the one argument.
    kInSet,     // Only in an evaluator: the first argument is among the others, which are ascending literals.
  };

  bool Is(std::string_view name) const { return kind == Kind::kCall && function->name == name; }
  bool is_element() const { return kind == Kind::kElementKey || kind == Kind::kElementValue; }
  bool reads_table() const { return kind == Kind::kColumn || kind == Kind::kMetadata; }
  // Requires kConstant or kText.
  Value literal() const { return kind == Kind::kText ? Value::Text(text) : constant; }

  Kind kind = Kind::kConstant;
  Span span;
  // What a column, metadata or element belongs to. While planning, a place in FlatQuery::items. Afterwards,
  // for an element, a place in Scan::arrays; and for a column in an evaluator, its place in the row.
  int place = 0;
  std::string text;
  Value constant;
  RequestPart part = RequestPart::kUserId;
  const Function* function = nullptr;
  std::vector<Expr> args;

  // Set by Make. Arguments may be shared, so a tree can be far larger than its memory.
  size_t size = 1;
  int height = 1;
};

Expr Make(Expression expression);
// Requires NULL, a number or text.
Expr MakeLiteral(Value value, Span span = {});
// Applies an operator.
Expr MakeOperation(std::string_view name, std::vector<Expr> args, Span span);
// "and" or "or" of any number of terms.
Expr Combine(std::string_view name, std::vector<Expr> terms, Span span);

// Calls `visit` for every node, parents first.
void Visit(const Expression& expression, const std::function<void(const Expression&)>& visit);
// Whether any node is of this kind.
bool Contains(const Expression& expression, Expression::Kind kind);
// A copy in which `change` was applied to every node, children first.
Expr Rewrite(const Expr& expression, const std::function<void(Expression&)>& change);

// The canonical text of an expression over one table or the request. Equal texts mean equal results. It is
// part of fingerprints, and so of the stored format.
std::string Render(const Expression& expression);

}  // namespace sakia::rules
