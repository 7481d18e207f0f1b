#include "rules/workspace.h"

#include <algorithm>

#include "base/json_writer.h"
#include "rules/unicode.h"
#include "rules/values.h"

namespace sakia::rules {

std::string_view Workspace::ToText(Value value) {
  if (value.type() == ValueType::kText) return value.bytes();
  if (value.type() == ValueType::kBlob) return RepairUtf8(value.bytes(), arena_);
  return BuildText([&](std::string& out) {
           if (value.type() == ValueType::kInteger) {
             AppendInteger(out, value.integer());
           } else {
             AppendReal(out, value.real());
           }
         })
      .bytes();
}

Workspace::Parsed& Workspace::Recall(std::string_view text) {
  size_t place = 0;
  while (place < parsed_count_ &&
         (parsed_[place].text.data() != text.data() || parsed_[place].text.size() != text.size()))
    ++place;
  if (place == parsed_count_) {
    parsed_count_ = std::min(parsed_count_ + 1, parsed_.size());
    place = parsed_count_ - 1;
    parsed_[place] = {text};
  }
  std::rotate(parsed_.begin(), parsed_.begin() + place, parsed_.begin() + place + 1);
  return parsed_[0];
}

const JsonNode* Workspace::TryParseJson(std::string_view text) {
  Parsed& parsed = Recall(text);
  if (parsed.root == nullptr) parsed.root = parser_.Parse(text, arena_);
  return parsed.root;
}

const JsonNode* Workspace::ParseJson(Value value) {
  const JsonNode* root = TryParseJson(ToText(value));
  if (root == nullptr) Fail("malformed JSON, or JSON nested more than 256 deep");
  return root;
}

Value Workspace::ToJson(const JsonNode& node, Numbers numbers) {
  const auto write = [&](std::string& out) { AppendCompactJson(out, node, numbers, arena_); };
  if (!node.is_container() || numbers == Numbers::kReals) return BuildText(write);
  if (node.text.empty()) node.text = BuildText(write).bytes();
  Recall(node.text).root = &node;
  return Value::Text(node.text);
}

Value Workspace::ToValue(const JsonNode& node, Numbers numbers) {
  switch (node.kind) {
    case JsonNode::Kind::kNull:
      return fixed_json_extract_ ? Value() : Value::Text("null");
    case JsonNode::Kind::kFalse:
    case JsonNode::Kind::kTrue:
      return Boolean(node.kind == JsonNode::Kind::kTrue);
    case JsonNode::Kind::kNumber:
      return NumberValue(node, numbers);
    case JsonNode::Kind::kString:
      return Value::Text(node.text);
    default:
      return ToJson(node, numbers);
  }
}

std::span<Element> Workspace::Elements(Value json) {
  if (json.is_null()) return {};
  if (json.type() != ValueType::kText) Fail("IN, && and json_each need JSON text, not a number or a blob");
  const JsonNode* root = failed() ? nullptr : ParseJson(json);
  if (root == nullptr) return {};

  const std::span<const JsonNode> nodes =
      root->is_container() ? OrderedChildren(*root, arena_) : std::span(root, 1);
  const std::span<Element> elements = arena_.Array<Element>(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (root->kind == JsonNode::Kind::kArray) elements[i].key = Value::Integer(static_cast<int64_t>(i));
    if (root->kind == JsonNode::Kind::kObject) elements[i].key = Value::Text(nodes[i].key);
    elements[i].value = ToValue(nodes[i], Numbers::kReals);
  }
  CountElements(elements.size());
  return elements;
}

}  // namespace sakia::rules
