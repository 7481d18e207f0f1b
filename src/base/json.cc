#include "base/json.h"

#include <simdjson.h>

#include <charconv>
#include <cstdlib>

#include "base/json_writer.h"

namespace sakia {
namespace {

namespace ondemand = simdjson::ondemand;

// simdjson checks a number only when it converts it, and refuses to convert large ones.
bool IsNumber(std::string_view text) {
  const auto skip = [&](std::string_view any_of) {
    const bool found = !text.empty() && any_of.find(text[0]) != std::string_view::npos;
    if (found) text.remove_prefix(1);
    return found;
  };
  const auto skip_digits = [&] {
    const size_t count = std::min(text.find_first_not_of("0123456789"), text.size());
    text.remove_prefix(count);
    return count > 0;
  };
  skip("-");
  if (!skip("0") && !skip_digits()) return false;
  if (skip(".") && !skip_digits()) return false;
  if (skip("eE")) {
    skip("+-");
    if (!skip_digits()) return false;
  }
  return text.empty();
}

// Throws simdjson_error.
void Read(ondemand::value value, int depth, Json& out) {
  if (depth > Json::kMaxDepth) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
  switch (value.type()) {
    case ondemand::json_type::array:
      out.kind = Json::Kind::kArray;
      for (auto element : value.get_array()) Read(element.value(), depth + 1, out.children.emplace_back());
      return;
    case ondemand::json_type::object:
      out.kind = Json::Kind::kObject;
      for (auto field : value.get_object()) {
        Json& member = out.children.emplace_back();
        member.key = field.unescaped_key().value();
        Read(field.value().value(), depth + 1, member);
      }
      return;
    case ondemand::json_type::string:
      out.kind = Json::Kind::kString;
      out.text = value.get_string().value();
      return;
    default:
      break;
  }
  std::string_view token = value.raw_json_token();
  token = token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
  if (token == "true" || token == "false") {
    out.kind = token == "true" ? Json::Kind::kTrue : Json::Kind::kFalse;
  } else if (IsNumber(token)) {
    out.kind = Json::Kind::kNumber;
    out.text = token;
  } else if (token != "null") {
    throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
  }
}

void Write(const Json& json, std::string& out) {
  switch (json.kind) {
    case Json::Kind::kNull:
      out += "null";
      return;
    case Json::Kind::kFalse:
      out += "false";
      return;
    case Json::Kind::kTrue:
      out += "true";
      return;
    case Json::Kind::kNumber:
      out += json.text;
      return;
    case Json::Kind::kString:
      AppendJsonString(out, json.text);
      return;
    case Json::Kind::kArray:
    case Json::Kind::kObject:
      break;
  }
  const bool object = json.kind == Json::Kind::kObject;
  out += object ? '{' : '[';
  for (const Json& child : json.children) {
    if (&child != json.children.data()) out += ',';
    if (object) {
      AppendJsonString(out, child.key);
      out += ':';
    }
    Write(child, out);
  }
  out += object ? '}' : ']';
}

}  // namespace

Result<Json> Json::Parse(std::string_view text) {
  // Inside an array, a scalar document reads like any other value.
  std::string wrapped;
  wrapped.reserve(text.size() + 2 + simdjson::SIMDJSON_PADDING);
  wrapped.append("[").append(text).append("]");

  constexpr size_t kLargestKeptParser = size_t{64} << 10;
  thread_local ondemand::parser kept;
  ondemand::parser temporary;
  ondemand::parser& parser = text.size() <= kLargestKeptParser ? kept : temporary;
  try {
    ondemand::document document = parser.iterate(wrapped.data(), wrapped.size(), wrapped.capacity());
    Json wrapper;
    Read(document.get_value().value(), 0, wrapper);
    const bool at_end = document.current_location().error() == simdjson::OUT_OF_BOUNDS;
    if (wrapper.children.size() != 1 || !at_end) {
      return Error(Code::kInvalid, "malformed JSON: expected exactly one value");
    }
    return std::move(wrapper.children[0]);
  } catch (const simdjson::simdjson_error& error) {
    return Error(Code::kInvalid, "malformed JSON: {}", error.what());
  }
}

const Json* Json::Find(std::string_view name) const {
  if (kind != Kind::kObject) return nullptr;
  const auto found = std::ranges::find(children.rbegin(), children.rend(), name, &Json::key);
  return found == children.rend() ? nullptr : &*found;
}

std::optional<int64_t> Json::AsInteger() const {
  int64_t number = 0;
  const char* const end = text.data() + text.size();
  const std::from_chars_result read = std::from_chars(text.data(), end, number);
  if (kind != Kind::kNumber || read.ec != std::errc() || read.ptr != end) return std::nullopt;
  return number;
}

double Json::AsReal() const { return std::strtod(text.c_str(), nullptr); }

std::string Json::Dump() const {
  std::string out;
  Write(*this, out);
  return out;
}

}  // namespace sakia
