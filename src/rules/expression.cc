#include "rules/expression.h"

#include <algorithm>
#include <array>

#include "base/json_writer.h"

namespace sakia::rules {
namespace {

using Kind = Expression::Kind;

std::string RenderConstant(Value constant) {
  std::string text = constant.is_null() ? "null" : "";
  if (constant.type() == ValueType::kInteger) AppendInteger(text, constant.integer());
  if (constant.type() == ValueType::kReal) AppendJsonReal(text, constant.real());
  return text;
}

std::string RenderList(std::string_view head, const std::vector<Expr>& args, bool sorted) {
  std::vector<std::string> parts;
  parts.reserve(args.size());
  for (const Expr& arg : args) parts.push_back(Render(*arg));
  if (sorted) std::ranges::sort(parts);
  std::string text = fmt::format("({}:", head);
  for (const std::string& part : parts) text.append(" ").append(part);
  return text + ')';
}

}  // namespace

Expr Make(Expression expression) {
  expression.size = 1 + (expression.text.size() / 16);
  expression.height = 1;
  for (const Expr& arg : expression.args) {
    expression.size += arg->size;
    expression.height = std::max(expression.height, arg->height + 1);
  }
  return std::make_shared<const Expression>(std::move(expression));
}

Expr MakeLiteral(Value value, Span span) {
  if (value.has_bytes()) return Make({.kind = Kind::kText, .span = span, .text = std::string(value.bytes())});
  return Make({.span = span, .constant = value});
}

Expr MakeOperation(std::string_view name, std::vector<Expr> args, Span span) {
  return Make({.kind = Kind::kCall, .span = span, .function = &FindOperator(name), .args = std::move(args)});
}

Expr Combine(std::string_view name, std::vector<Expr> terms, Span span) {
  return terms.size() == 1 ? terms[0] : MakeOperation(name, std::move(terms), span);
}

void Visit(const Expression& expression, const std::function<void(const Expression&)>& visit) {
  visit(expression);
  for (const Expr& arg : expression.args) Visit(*arg, visit);
}

bool Contains(const Expression& expression, Kind kind) {
  return expression.kind == kind ||
         std::ranges::any_of(expression.args, [&](const Expr& arg) { return Contains(*arg, kind); });
}

Expr Rewrite(const Expr& expression, const std::function<void(Expression&)>& change) {
  Expression copy = *expression;
  for (Expr& arg : copy.args) arg = Rewrite(arg, change);
  change(copy);
  return Make(std::move(copy));
}

std::string Render(const Expression& expression) {
  static constexpr auto kParts =
      std::to_array<std::string_view>({"user_id", "claims", "connection", "subscription"});
  switch (expression.kind) {
    case Kind::kConstant:
      return RenderConstant(expression.constant);
    case Kind::kText:
      return JsonString(expression.text);
    case Kind::kColumn:
      return "row." + JsonString(expression.text);
    case Kind::kMetadata:
      return "table." + expression.text;
    case Kind::kElementKey:
      return fmt::format("each{}.key", expression.place);
    case Kind::kElementValue:
      return fmt::format("each{}.value", expression.place);
    case Kind::kRequest:
      return fmt::format("request.{}", kParts[static_cast<size_t>(expression.part)]);
    case Kind::kBucketKey:
      return "bucket." + JsonString(expression.text);
    case Kind::kCall:
      return RenderList(expression.function->name, expression.args,
                        expression.function->Has(Function::kCommutes));
    case Kind::kCase:
      return RenderList("case", expression.args, false);
    case Kind::kSubquery:
      return RenderList("subquery", expression.args, false);
    case Kind::kInSet:
      break;
  }
  return RenderList("in set", expression.args, false);
}

}  // namespace sakia::rules
