#include "source/mysql/statement.h"

#include <algorithm>

namespace sakia::mysql {
namespace {

std::string Lowered(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || c == '_'; }
bool IsInWord(char c) { return IsLetter(c) || (c >= '0' && c <= '9') || c == '$'; }

// The next word from `at` on, past comments. What a /*! comment holds is run, and so counts.
std::string_view NextWord(std::string_view text, size_t& at) {
  while (at < text.size() && !IsLetter(text[at])) {
    const std::string_view rest = text.substr(at);
    size_t skipped = 1;
    if (rest.starts_with("/*") && !rest.starts_with("/*!")) skipped = rest.find("*/", 2);
    if (rest.starts_with('#') || rest.starts_with("--")) skipped = rest.find('\n');
    at += std::min(skipped, rest.size());
  }
  const size_t start = at;
  while (at < text.size() && IsInWord(text[at])) ++at;
  return text.substr(start, at - start);
}

bool IsAmong(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

Statement::Kind KindOf(std::string_view first, std::string_view second) {
  using Kind = Statement::Kind;
  if (first == "begin") return Kind::kBegin;
  if (first == "commit") return Kind::kCommit;
  if (first == "rollback") return second == "to" ? Kind::kRollbackToSavepoint : Kind::kRollback;
  if (first == "xa" && second == "start") return Kind::kXaStart;
  if (first == "xa" && second == "commit") return Kind::kXaCommit;
  if (first == "xa" && second == "rollback") return Kind::kXaRollback;
  return IsAmong(first, {"xa", "savepoint", "release", "analyze", "optimize", "flush"}) ? Kind::kInert
                                                                                        : Kind::kOther;
}

}  // namespace

Statement::Statement(std::string_view text, std::string_view schema) : text_(Lowered(text)), schema_(schema) {
  const std::string_view first = NextWord(text_, after_words_);
  const std::string_view second = NextWord(text_, after_words_);
  kind_ = KindOf(first, second);
  drops_schema_ = first == "drop" && IsAmong(second, {"database", "schema"});
  keeps_rows_ = kind_ != Kind::kOther || IsAmong(first, {"create", "grant", "revoke", "set"}) ||
                (IsAmong(first, {"alter", "drop", "rename"}) &&
                 IsAmong(second, {"event", "function", "index", "procedure", "role", "temporary", "trigger",
                                  "user", "view"}));
}

bool Statement::MayChangeRowsOf(const TableName& table) const {
  if (keeps_rows_) return false;
  if (drops_schema_) return Mentions(table.schema);
  return Mentions(table.name) && (table.schema == schema_ || Mentions(table.schema));
}

bool Statement::Mentions(std::string_view name) const {
  // The statement would spell these otherwise: doubled, or in its session's character set.
  if (std::ranges::any_of(name, [](uint8_t c) { return c == '`' || c == '"' || c >= 0x80; })) return true;
  const std::string word = Lowered(name);
  for (size_t at = 0; (at = text_.find(word, at)) != std::string::npos; ++at) {
    if ((at == 0 || !IsInWord(text_[at - 1])) && !IsInWord(text_[at + word.size()])) return true;
  }
  return false;
}

}  // namespace sakia::mysql
