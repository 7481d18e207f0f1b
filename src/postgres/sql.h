// Text on its way into a statement, or out of a result.
#pragma once

#include <charconv>
#include <concepts>
#include <string>
#include <string_view>
#include <vector>

#include "base/table.h"

namespace sakia::postgres {

std::string QuoteName(std::string_view name);
std::string QuoteName(const TableName& table);

// Right under either setting of standard_conforming_strings.
std::string QuoteText(std::string_view text);

// The numbers in a list such as "{1,2}", "1 2" or "1:2".
template <std::unsigned_integral T>
std::vector<T> ParseNumbers(std::string_view text) {
  std::vector<T> numbers;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); at < end;) {
    T number = 0;
    const char* const next = std::from_chars(at, end, number).ptr;
    if (next != at) numbers.push_back(number);
    at = next == at ? at + 1 : next;
  }
  return numbers;
}

}  // namespace sakia::postgres
