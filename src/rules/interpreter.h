// Evaluates expressions and scans, for rows and requests alike.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "rules/expression.h"
#include "rules/limits.h"
#include "rules/program.h"
#include "rules/workspace.h"

namespace sakia::rules {

// An error is left in workspace(); any result that came with it is to be thrown away.
class Interpreter {
 public:
  explicit Interpreter(const Options& options) : workspace_(options.fixed_json_extract) {}

  Workspace& workspace() { return workspace_; }

  // Ends the life of all earlier results. `row` is borrowed.
  void SetRow(std::span<const Value> row) {
    row_ = row;
    workspace_.Reset();
  }
  // `text` is borrowed.
  void SetRequest(RequestPart part, std::string_view text) { request_[static_cast<size_t>(part)] = {text}; }

  // Columns must have been given their place in the row.
  Value Evaluate(const Expression& expression) {
    return expression.kind == Expression::Kind::kColumn ? row_[expression.place] : Compute(expression);
  }

  // Evaluates every filter, so that their order cannot decide whether one fails.
  bool Passes(const std::vector<Expr>& filters);

  // Calls `emit()` for each tuple of `scan`, with its elements in place for Evaluate. Stops at an error.
  template <typename Emit>
  void Run(const Scan& scan, Emit emit) {
    combinations_ = 0;
    if (elements_.size() < scan.arrays.size()) elements_.resize(scan.arrays.size());
    Expand(scan, 0, emit);
  }

  // The error for passing kMaxElements.
  static constexpr const char* kTooManyElements =
      "IN, && and json_each expand to more than 100000 elements or combinations of them";

 private:
  struct RequestText {
    std::string_view raw;
    Value value;  // NULL until first used.
  };

  template <typename Emit>
  void Expand(const Scan& scan, size_t depth, Emit& emit) {
    if (!scan.filters[depth].empty() && !Passes(scan.filters[depth])) return;
    if (depth == scan.arrays.size()) {
      emit();
      return;
    }
    for (const Element& element : NextElements(*scan.arrays[depth])) {
      if (workspace_.failed()) return;
      elements_[depth] = element;
      Expand(scan, depth + 1, emit);
    }
  }

  std::span<const Element> NextElements(const Expression& array);
  Value Compute(const Expression& expression);
  Value Call(const Expression& call);
  Value RequestValue(RequestPart part);
  bool HasRoom();

  Workspace workspace_;
  std::span<const Value> row_;
  std::array<RequestText, 4> request_;
  std::vector<Element> elements_;
  std::vector<Value> stack_;
  size_t combinations_ = 0;
};

}  // namespace sakia::rules
