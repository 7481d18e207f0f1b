// Writes compact JSON. Every synced byte passes through here, so it is built for speed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sakia {

// The most bytes that WriteJsonString touches for `size` bytes of text.
constexpr size_t JsonStringBound(size_t size) { return (6 * size) + 34; }

// Writes `text` in quotes and returns the end. Escapes only `"`, `\` and control characters.
// Requires: room for JsonStringBound(text.size()) bytes; some past the returned end are overwritten.
char* WriteJsonString(char* out, std::string_view text);

void AppendJsonString(std::string& out, std::string_view text);
std::string JsonString(std::string_view text);

void AppendInteger(std::string& out, int64_t number);

// As ECMAScript prints a number: the shortest digits that round-trip; `3`, `1e+21`, `1e-7`, `NaN`,
// `-Infinity`.
void AppendReal(std::string& out, double number);

// As AppendReal, but valid JSON that reads back as a real: `3.0`; NaN is `null`; the infinities are `9e999`
// and `-9e999`.
void AppendJsonReal(std::string& out, double number);

}  // namespace sakia
