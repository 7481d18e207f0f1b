#include "rules/interpreter.h"

#include <algorithm>

#include "rules/values.h"

namespace sakia::rules {

bool Interpreter::Passes(const std::vector<Expr>& filters) {
  bool passes = true;
  for (const Expr& filter : filters) passes = IsTrue(Evaluate(*filter)) && passes;
  return passes && !workspace_.failed();
}

bool Interpreter::HasRoom() {
  if (workspace_.arena().used() <= kMaxScratchBytes) return true;
  workspace_.Fail("evaluation needs more than 512 MiB of memory");
  return false;
}

std::span<const Element> Interpreter::NextElements(const Expression& array) {
  if (!HasRoom()) return {};
  const std::span<const Element> elements = workspace_.Elements(Evaluate(array));
  combinations_ += elements.size();
  if (combinations_ > kMaxElements) workspace_.Fail(kTooManyElements);
  return elements;
}

Value Interpreter::Compute(const Expression& expression) {
  using Kind = Expression::Kind;
  const std::vector<Expr>& args = expression.args;
  switch (expression.kind) {
    case Kind::kElementKey:
      return elements_[expression.place].key;
    case Kind::kElementValue:
      return elements_[expression.place].value;
    case Kind::kRequest:
      return RequestValue(expression.part);
    case Kind::kCall:
      return Call(expression);
    case Kind::kCase:
      for (size_t i = 0; i + 1 < args.size(); i += 2) {
        if (IsTrue(Evaluate(*args[i]))) return Evaluate(*args[i + 1]);
      }
      return Evaluate(*args.back());
    case Kind::kInSet: {
      const Value value = Evaluate(*args[0]);
      if (value.is_null()) return {};
      const auto less = [](Value a, Value b) { return Compare(a, b) < 0; };
      return Boolean(IsComparable(value) && std::ranges::binary_search(std::span(args).subspan(1), value,
                                                                       less, &Expression::literal));
    }
    default:
      SAKIA_CHECK(expression.kind == Kind::kConstant || expression.kind == Kind::kText);
      return expression.literal();
  }
}

Value Interpreter::Call(const Expression& call) {
  const size_t base = stack_.size();
  bool has_null = false;
  for (const Expr& arg : call.args) {
    const Value value = Evaluate(*arg);
    has_null = has_null || value.is_null();
    stack_.push_back(value);
  }
  Value result;
  if ((!has_null || call.function->Has(Function::kTakesNull)) && HasRoom()) {
    result = call.function->call(std::span(stack_).subspan(base), workspace_);
  }
  stack_.resize(base);
  return result;
}

Value Interpreter::RequestValue(RequestPart part) {
  RequestText& text = request_[static_cast<size_t>(part)];
  if (part == RequestPart::kUserId) return Value::Text(text.raw);
  if (text.value.is_null()) {
    const JsonNode* root = workspace_.ParseJson(Value::Text(text.raw));
    if (root != nullptr) text.value = workspace_.ToJson(*root, Numbers::kReals);
  }
  return text.value;
}

}  // namespace sakia::rules
