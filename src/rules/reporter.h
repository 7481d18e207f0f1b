// Collects the problems of a sync config, and finds where in the YAML a piece of SQL stood.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/yaml.h"
#include "rules/limits.h"
#include "rules/plan.h"

namespace sakia::rules {

// Bytes [begin, end) of one SQL text.
struct Span {
  uint32_t sql = 0;
  uint32_t begin = 0;
  uint32_t end = 0;
};

class Reporter {
 public:
  // `file` is the text that the YAML is parsed from. It must outlive the reporter.
  explicit Reporter(std::string_view file) : file_(file) {}

  // Registers the SQL in `scalar`, which must outlive the reporter, and returns the span of all of it.
  // Messages about it start with `owner`, such as `stream "todos"`.
  Span AddSql(const Yaml& scalar, std::string owner);
  std::string_view Text(Span span) const;
  // Whether `span` starts and ends on different lines of the file.
  bool CrossesLines(Span span) const;

  // A problem that is reported twice, as in a CTE with two uses, is listed once.
  void Error(TextPosition position, std::string message);
  void Warn(TextPosition position, std::string message);
  // These quote the start of `span`.
  void Error(Span span, std::string_view message);
  void Warn(Span span, std::string_view message);

  // Counts repeats too, so that a caller can tell whether its own step failed.
  size_t errors() const { return errors_; }

  // Counts `size` against kMaxConfigSize. False, with an error at `span`, once that is passed.
  bool Spend(size_t size, Span span);

  // In file order.
  std::vector<Diagnostic> diagnostics() const;

 private:
  struct Sql {
    const Yaml* scalar;
    std::string owner;
  };

  bool Full(bool fatal) const;
  void Add(bool fatal, TextPosition position, std::string message);
  void Add(bool fatal, Span span, std::string_view message);

  std::string_view file_;
  std::vector<Sql> sql_;
  std::set<std::tuple<int, int, bool, std::string>> problems_;  // Line, column, fatal, message.
  size_t errors_ = 0;
  size_t warnings_ = 0;
  size_t spent_ = 0;
};

}  // namespace sakia::rules
