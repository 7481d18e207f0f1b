// Paths into JSON, and tests on JSON arrays.
#include <algorithm>
#include <array>

#include "base/json_writer.h"
#include "rules/functions.h"
#include "rules/values.h"

namespace sakia::rules {
namespace {

using Kind = JsonNode::Kind;

// What `path` names in `json`, or null. If `fixed`, a path without `$.` is one step.
const JsonNode* Follow(Value json, Value path, bool fixed, Workspace& space) {
  const JsonNode* node = space.ParseJson(json);
  std::string_view steps = space.ToText(path);
  if (node == nullptr || steps == "$") return node;
  if (steps.starts_with("$.")) {
    steps.remove_prefix(2);
  } else if (fixed) {
    return node->Find(steps);
  }
  while (true) {
    const size_t dot = steps.find('.');
    node = node->Find(steps.substr(0, dot));
    if (node == nullptr || dot == std::string_view::npos) return node;
    steps.remove_prefix(dot + 1);
  }
}

Value ExtractValue(Arguments args, Workspace& space) {
  const JsonNode* node = Follow(args[0], args[1], space.fixed_json_extract(), space);
  return node == nullptr ? Value() : space.ToValue(*node);
}

Value ValueOrNull(const JsonNode* node, Workspace& space) {
  return node == nullptr || node->kind == Kind::kNull ? Value() : space.ToValue(*node);
}

// As ->> is with fixed_json_extract.
Value ExtractFixed(Arguments args, Workspace& space) {
  return ValueOrNull(Follow(args[0], args[1], /*fixed=*/true, space), space);
}

// Each argument after the first is the exact key of an object's member.
Value Member(Arguments args, Workspace& space) {
  const JsonNode* node = space.ParseJson(args[0]);
  for (const Value key : args.subspan(1)) {
    node = node != nullptr && node->kind == Kind::kObject ? node->Find(key.bytes()) : nullptr;
  }
  return ValueOrNull(node, space);
}

Value ExtractJson(Arguments args, Workspace& space) {
  const JsonNode* node = Follow(args[0], args[1], space.fixed_json_extract(), space);
  if (node == nullptr || (node->kind == Kind::kNull && !space.fixed_json_extract())) return {};
  return space.ToJson(*node);
}

Value JsonExtract(Arguments args, Workspace& space) {
  if (args[0].is_null() || args[1].is_null()) return {};
  if (!space.ToText(args[1]).starts_with('$'))
    return space.Fail("the path of json_extract must start with $");
  return ExtractValue(args, space);
}

Value ArrayLength(Arguments args, Workspace& space) {
  const JsonNode* node = args.size() > 1 ? Follow(args[0], args[1], space.fixed_json_extract(), space)
                                         : space.ParseJson(args[0]);
  if (node == nullptr) return {};
  return Value::Integer(node->kind == Kind::kArray ? std::ssize(node->children) : 0);
}

Value Keys(Arguments args, Workspace& space) {
  const JsonNode* node = space.ParseJson(args[0]);
  if (node == nullptr || node->kind != Kind::kObject) return space.Fail("json_keys needs a JSON object");
  return space.BuildText([&](std::string& out) {
    out += '[';
    for (const JsonNode& member : OrderedChildren(*node, space.arena())) {
      if (out.size() > 1) out += ',';
      AppendJsonString(out, member.key);
    }
    out += ']';
  });
}

Value Valid(Arguments args, Workspace& space) {
  return Boolean(!args[0].is_null() && space.TryParseJson(space.ToText(args[0])) != nullptr);
}

// The tests come in two forms. Over "each", an operand is whatever json_each takes. Over "array", which is
// what NOT and CASE see, anything but an array is an error, so that a wrong value cannot pass a negated test.
std::span<Element> EachElements(Value json, Workspace& space) { return space.Elements(json); }

// Null unless `json` is the text of an array.
const JsonNode* TryArray(Value json, Workspace& space) {
  const JsonNode* node = json.type() == ValueType::kText ? space.TryParseJson(json.bytes()) : nullptr;
  return node != nullptr && node->kind == Kind::kArray ? node : nullptr;
}

constexpr const char* kNeedsArray = "IN, NOT IN and && need a JSON array";

std::span<Element> ArrayElements(Value json, Workspace& space) {
  const JsonNode* array = TryArray(json, space);
  if (array == nullptr) {
    space.Fail(kNeedsArray);
    return {};
  }
  const std::span<Element> elements = space.arena().Array<Element>(array->children.size());
  for (size_t i = 0; i < elements.size(); ++i) elements[i].value = ValueOrNull(&array->children[i], space);
  space.CountElements(elements.size());
  return elements;
}

// What the older dialects give json_each to find keys in: only an array, and without its nulls, which
// json_each could turn into text.
template <bool kRequired>
Value OnlyArray(Arguments args, Workspace& space) {
  const JsonNode* array = TryArray(args[0], space);
  if (array == nullptr) return kRequired ? space.Fail(kNeedsArray) : Value();
  if (std::ranges::count(array->children, Kind::kNull, &JsonNode::kind) == 0) return args[0];

  const std::span<JsonNode> kept = space.arena().Array<JsonNode>(array->children.size());
  JsonNode& copy = space.arena().Array<JsonNode>(1)[0];
  copy.kind = Kind::kArray;
  copy.children = {kept.begin(),
                   std::ranges::remove_copy(array->children, kept.begin(), Kind::kNull, &JsonNode::kind).out};
  return space.ToJson(copy);
}

template <auto kElements>
Value In(Arguments args, Workspace& space) {
  return Boolean(std::ranges::any_of(kElements(args[1], space),
                                     [&](const Element& element) { return Equal(args[0], element.value); }));
}

Value NotInArray(Arguments args, Workspace& space) {
  return Boolean(args[0].is_null() || args[1].is_null() || !IsTrue(In<ArrayElements>(args, space)));
}

template <auto kElements>
Value Overlap(Arguments args, Workspace& space) {
  const auto less = [](const Element& a, const Element& b) { return Compare(a.value, b.value) < 0; };
  const auto is_null = [](const Element& element) { return element.value.is_null(); };
  std::span<Element> left = kElements(args[0], space);
  left = left.first(left.size() - std::ranges::remove_if(left, is_null).size());
  std::ranges::sort(left, less);
  return Boolean(std::ranges::any_of(kElements(args[1], space), [&](const Element& element) {
    return !is_null(element) && std::ranges::binary_search(left, element, less);
  }));
}

constexpr uint8_t kFails = Function::kCanFail;

constexpr auto kOperators = std::to_array<Function>({
    {"->", ExtractJson, kFails},
    {"->>", ExtractValue, kFails},
    {"fixed ->>", ExtractFixed},  // These two only ever read the request, which is JSON.
    {"member", Member},
    {"array or error", OnlyArray<true>, kFails},
    {"array or null", OnlyArray<false>},
    {"in array", In<ArrayElements>, kFails},
    {"not in array", NotInArray, kFails | Function::kTakesNull},
    {"in each", In<EachElements>, kFails},
    {"&&", Overlap<ArrayElements>, kFails | Function::kCommutes},
    {"&& each", Overlap<EachElements>, kFails | Function::kCommutes},
});

constexpr auto kFunctions = std::to_array<Function>({
    {"json_extract", JsonExtract, kFails | Function::kTakesNull, 2, Function::kAny},
    {"json_array_length", ArrayLength, kFails, 1, 2},
    {"json_keys", Keys, kFails},
    {"json_valid", Valid, Function::kTakesNull},
});

}  // namespace

std::span<const Function> JsonOperators() { return kOperators; }
std::span<const Function> JsonFunctions() { return kFunctions; }

}  // namespace sakia::rules
