#include "base/yaml.h"

#include <simdjson.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/mark.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <utility>

namespace sakia {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kDigits = "0123456789";

bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

bool IsMadeOf(std::string_view text, std::string_view alphabet) {
  return !text.empty() && text.find_first_not_of(alphabet) == std::string_view::npos;
}

std::string_view WithoutSign(std::string_view text) {
  return text.substr(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
}

// The core schema's reading of an unquoted scalar.
Yaml::Kind KindOfPlain(std::string_view text) {
  if (IsOneOf(text, {"", "~", "null", "Null", "NULL"})) return Yaml::Kind::kNull;
  if (IsOneOf(text, {"true", "True", "TRUE", "false", "False", "FALSE"})) return Yaml::Kind::kBoolean;
  const std::string_view number = WithoutSign(text);
  if (IsMadeOf(number, kDigits) || (text.starts_with("0o") && IsMadeOf(text.substr(2), "01234567")) ||
      (text.starts_with("0x") && IsMadeOf(text.substr(2), "0123456789abcdefABCDEF"))) {
    return Yaml::Kind::kInteger;
  }
  if (IsOneOf(number, {".inf", ".Inf", ".INF"}) || IsOneOf(text, {".nan", ".NaN", ".NAN"})) {
    return Yaml::Kind::kReal;
  }
  const size_t e = number.find_first_of("eE");
  const std::string_view mantissa = number.substr(0, e);
  const bool real = IsMadeOf(mantissa, ".0123456789") && mantissa != "." &&
                    std::ranges::count(mantissa, '.') <= 1 &&
                    (e == std::string_view::npos || IsMadeOf(WithoutSign(number.substr(e + 1)), kDigits));
  return real ? Yaml::Kind::kReal : Yaml::Kind::kString;
}

// Turns offsets into lines and columns of characters. Linear overall while the offsets ascend.
class Locator {
 public:
  explicit Locator(std::string_view text) : text_(text) {}

  TextPosition At(size_t offset) {
    if (offset < offset_) *this = Locator(text_);
    for (; offset_ < std::min(offset, text_.size()); ++offset_) {
      if (text_[offset_] == '\n') {
        position_ = {position_.line + 1, 1};
      } else if ((text_[offset_] & 0xC0) != 0x80) {
        ++position_.column;
      }
    }
    return position_;
  }

 private:
  std::string_view text_;
  size_t offset_ = 0;
  TextPosition position_;
};

// Throws a ParserException for what it refuses, as the parser that calls it does.
class TreeBuilder final : public YAML::EventHandler {
 public:
  // `skipped` bytes came before `text`.
  TreeBuilder(std::string_view text, size_t skipped) : text_(text), skipped_(skipped), locator_(text) {}

  Yaml TakeRoot() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(started_, true)) {
      throw YAML::ParserException(mark, "a second document starts here. Remove any `---` or stray text");
    }
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Yaml node = NewNode(mark, "");
    if (ExpectsKey()) {
      const std::string_view word = text_.substr(node.offset - skipped_, 4);
      node.text = IsOneOf(word, {"null", "Null", "NULL"}) ? word : "";
    } else if (!open_.empty() && open_.back().key) {
      // An empty value is marked at whatever follows it, often lines away.
      node.position = open_.back().key->position;
      node.offset = open_.back().key->offset;
    }
    Finish(mark, anchor, std::move(node));
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    if (!simdjson::validate_utf8(value)) {
      throw YAML::ParserException(mark, "this value is not valid UTF-8. Save the file as UTF-8");
    }
    Yaml node = NewNode(mark, tag);
    const bool typed = tag == "?" || (tag.starts_with("tag:yaml.org,2002:") && !tag.ends_with(":str"));
    node.kind = typed ? KindOfPlain(value) : Yaml::Kind::kString;
    node.text = value;
    if (node.kind == Yaml::Kind::kBoolean && !ExpectsKey()) node.text = value.size() == 4 ? "true" : "false";
    Finish(mark, anchor, std::move(node));
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw YAML::ParserException(mark, "this alias is inside its own anchor");
    ChargeCopy(mark, found->second, open_.size());
    Yaml node = found->second;
    MarkAliased(node);
    node.position = locator_.At(mark.pos);
    Finish(mark, YAML::NullAnchor, std::move(node));
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    Open(mark, tag, anchor, Yaml::Kind::kList);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    Open(mark, tag, anchor, Yaml::Kind::kMap);
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapEnd() override { Close(); }

 private:
  struct Collection {
    YAML::Mark mark;
    YAML::anchor_t anchor;
    Yaml node;
    std::optional<Yaml> key;  // Read, and waiting for its value.
    std::set<std::string> keys;
  };

  static void MarkAliased(Yaml& node) {
    node.aliased = true;
    for (Yaml& child : node.children) MarkAliased(child);
  }

  bool ExpectsKey() const {
    return !open_.empty() && open_.back().node.kind == Yaml::Kind::kMap && !open_.back().key;
  }

  void Charge(const YAML::Mark& mark, size_t depth) {
    if (depth > Yaml::kMaxDepth) {
      throw YAML::ParserException(mark, fmt::format("nested more than {} deep", Yaml::kMaxDepth));
    }
    if (++nodes_ > Yaml::kMaxNodes || copied_bytes_ > Yaml::kMaxBytes) {
      throw YAML::ParserException(mark, fmt::format("more than {} values or {} MiB, with aliases expanded",
                                                    Yaml::kMaxNodes, Yaml::kMaxBytes >> 20));
    }
  }

  void ChargeCopy(const YAML::Mark& mark, const Yaml& node, size_t depth) {
    copied_bytes_ += node.text.size() + node.key.size() + node.tag.size();
    Charge(mark, depth);
    for (const Yaml& child : node.children) ChargeCopy(mark, child, depth + 1);
  }

  Yaml NewNode(const YAML::Mark& mark, const std::string& tag) {
    Charge(mark, open_.size());
    Yaml node;
    const size_t offset = std::min<size_t>(mark.pos, text_.size());
    node.offset = skipped_ + offset;
    node.position = locator_.At(offset);
    if (tag.size() > 1 && tag[0] == '!') node.tag = tag;
    return node;
  }

  void Open(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor, Yaml::Kind kind) {
    open_.push_back({mark, anchor, NewNode(mark, tag)});
    open_.back().node.kind = kind;
  }

  void Close() {
    Collection closed = std::move(open_.back());
    open_.pop_back();
    Finish(closed.mark, closed.anchor, std::move(closed.node));
  }

  void Finish(const YAML::Mark& mark, YAML::anchor_t anchor, Yaml node) {
    if (anchor != YAML::NullAnchor) {
      ChargeCopy(mark, node, 0);
      anchors_[anchor] = node;
    }
    if (open_.empty()) {
      root_ = std::move(node);
      return;
    }
    Collection& parent = open_.back();
    if (ExpectsKey()) {
      if (node.kind == Yaml::Kind::kList || node.kind == Yaml::Kind::kMap) {
        throw YAML::ParserException(mark, "a key must be text. Quote a value that starts with `{` or `[`");
      }
      if (!parent.keys.insert(node.text).second) {
        throw YAML::ParserException(mark, fmt::format("the key `{}` is repeated. Keep one", node.text));
      }
      parent.key = std::move(node);
      return;
    }
    if (parent.key) {
      node.key = std::move(parent.key->text);
      node.key_position = parent.key->position;
      parent.key.reset();
    }
    parent.node.children.push_back(std::move(node));
  }

  std::string_view text_;
  size_t skipped_;
  Locator locator_;
  bool started_ = false;
  size_t nodes_ = 0;
  size_t copied_bytes_ = 0;
  std::vector<Collection> open_;
  std::map<YAML::anchor_t, Yaml> anchors_;
  Yaml root_;
};

// Adds a cure to the parser's commonest messages, and drops the input that some of them quote.
std::string_view Explain(std::string_view message) {
  namespace said = YAML::ErrorMsg;
  if (message == said::EOF_IN_SCALAR) return "a quote is never closed";
  if (message == said::MAP_VALUE)
    return "unexpected `:`. Indent with spaces and not tabs, or quote the value";
  if (IsOneOf(message, {said::END_OF_MAP, said::END_OF_SEQ, said::BLOCK_ENTRY})) {
    return "unexpected text. Check the quotes and the indentation, which must be spaces and not tabs";
  }
  if (message == said::END_OF_MAP_FLOW) return "expected `,` or `}`";
  if (message == said::END_OF_SEQ_FLOW) return "expected `,` or `]`";
  if (message == said::TAB_IN_INDENTATION) return "a tab is used as indentation. Use spaces";
  if (message == said::UNKNOWN_TOKEN) return "unexpected character. Indent with spaces, or quote the value";
  if (message.starts_with(said::UNKNOWN_ANCHOR)) return "no such anchor. Quote a value that starts with `*`";
  if (message.starts_with(said::INVALID_ESCAPE) || message.starts_with(said::INVALID_UNICODE)) {
    return "unsupported escape in double quotes. Use single quotes and write the characters as they are";
  }
  return message;
}

}  // namespace

Result<Yaml> Yaml::Parse(std::string_view text, std::string_view file) {
  if (text.size() > kMaxBytes) {
    return Error(Code::kInvalid, "{}:1:1: larger than the limit of {} MiB", file, kMaxBytes >> 20);
  }
  const size_t skipped = text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  std::string input(text.substr(skipped));
  const auto refuse = [&](size_t offset, std::string_view cause) {
    const TextPosition at = Locator(input).At(offset);
    return Error(Code::kInvalid, "{}:{}:{}: {}", file, at.line, at.column, cause);
  };

  size_t separators = 0;
  for (size_t i = 0; i < input.size(); ++i) {
    char& c = input[i];
    if (c == '\r' && input[i + 1] != '\n') c = '\n';  // A line break in YAML, but not to yaml-cpp.
    if (static_cast<unsigned char>(c) < ' ' && c != '\t' && c != '\n' && c != '\r') {
      return refuse(i, "unexpected control character. Save the file as UTF-8 text");
    }
    // yaml-cpp scans all of a bracketed collection before its first event, too late for TreeBuilder's limit.
    if ((c == '[' || c == '{' || c == ',') && ++separators > kMaxNodes) {
      return refuse(i, fmt::format("more than {} values", kMaxNodes));
    }
  }

  // yaml-cpp overlooks an unclosed quote if the last line is blank, so such a line becomes a comment.
  const size_t last = input.find_last_not_of(" \t");
  const bool ends_blank = last != std::string::npos && input[last] == '\n';
  std::istringstream stream(ends_blank ? input.substr(0, last + 1) + '#' : input);
  TreeBuilder builder(input, skipped);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    return refuse(error.mark.pos, Explain(error.msg));
  }
  return builder.TakeRoot();
}

const Yaml* Yaml::Find(std::string_view name) const {
  if (kind != Kind::kMap) return nullptr;
  const auto found = std::ranges::find(children, name, &Yaml::key);
  return found == children.end() ? nullptr : &*found;
}

}  // namespace sakia
