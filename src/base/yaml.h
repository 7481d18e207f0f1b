// A parsed YAML 1.2 document (core schema) that remembers where each node stood. JSON is YAML too.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace sakia {

// Lines and columns count from 1.
struct TextPosition {
  int line = 1;
  int column = 1;
};

struct Yaml {
  enum class Kind : uint8_t { kNull, kBoolean, kInteger, kReal, kString, kList, kMap };

  static constexpr size_t kMaxBytes = size_t{16} << 20;
  static constexpr size_t kMaxNodes = 1'000'000;  // With aliases expanded.
  static constexpr int kMaxDepth = 64;

  // Takes CRLF and a byte order mark. kInvalid, as "`file`:line:column: cause", for broken YAML, a repeated
  // key, a second document or a passed limit. The message never quotes a value, which may be a secret.
  static Result<Yaml> Parse(std::string_view text, std::string_view file);

  // The entry called `name`, or null. Also null unless this is a map.
  const Yaml* Find(std::string_view name) const;

  Kind kind = Kind::kNull;
  std::string text;  // A scalar's content. A boolean is "true" or "false".
  std::string tag;   // An application tag such as "!env", else empty. A tagged scalar is a kString.
  TextPosition position;
  size_t offset = 0;     // Of the node's first byte (a quote or `|`, if it has one) in the parsed text.
  bool aliased = false;  // Whether this is a copy made by `*name`.

  std::string key;  // This node's name, if its parent is a map.
  TextPosition key_position;
  std::vector<Yaml> children;  // A list's items or a map's entries, in order.
};

}  // namespace sakia
