// What clients and operators call a bucket: `label#definition["key",...]`, the definition in 16 hex digits.
#pragma once

#include <string>
#include <string_view>

#include "store/records.h"

namespace sakia {

// A label holds no character that would make a name, or a list of names, ambiguous.
inline std::string BucketLabel(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '#' || c == '[' || c == ','; }, '_');
  return text;
}

// `key` is a JSON array.
inline std::string BucketName(const DefinitionRecord& definition, std::string_view key) {
  std::string id;
  AppendFixed(id, Number(definition.id));
  return (definition.label + '#' + Hex(id)).append(key);
}

}  // namespace sakia
