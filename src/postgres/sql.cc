#include "postgres/sql.h"

namespace sakia::postgres {
namespace {

std::string Doubled(std::string_view text, std::string_view special) {
  std::string out;
  for (const char c : text) out.append(special.find(c) == std::string_view::npos ? 1 : 2, c);
  return out;
}

}  // namespace

std::string QuoteName(std::string_view name) { return '"' + Doubled(name, "\"") + '"'; }

std::string QuoteName(const TableName& table) {
  return QuoteName(table.schema) + '.' + QuoteName(table.name);
}

std::string QuoteText(std::string_view text) { return "E'" + Doubled(text, "'\\") + '\''; }

}  // namespace sakia::postgres
