// The two encodings of a protocol line, behind the same calls. Every synced byte passes through here, so the
// calls are inlined, and keys are literals that need no escaping.
#pragma once

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

#include "base/json_writer.h"
#include "sync/session.h"

namespace sakia {

// Writes into the thread's own warm buffer, so a thread may have one at a time.
class LineBuffer {
 public:
  LineBuffer() { Point(0); }

  // Copies what was written to a string of just its size.
  Line Share() {
    Line line = std::make_shared<const std::string>(begin_, at_);
    if (storage_.capacity > kLargestKept) storage_ = {};
    return line;
  }

 protected:
  static constexpr size_t kLongestNumber = 24;

  size_t size() const { return at_ - begin_; }
  [[gnu::always_inline]] void Reserve(size_t bytes) {
    if (static_cast<size_t>(end_ - at_) < bytes) Grow(bytes);
  }
  // These require room.
  [[gnu::always_inline]] void Put(char byte) { *at_++ = byte; }
  [[gnu::always_inline]] void Put(std::string_view bytes) {
    at_ = std::copy_n(bytes.data(), bytes.size(), at_);
  }
  void PutNumber(std::integral auto number) { at_ = std::to_chars(at_, at_ + kLongestNumber, number).ptr; }

  char* begin_ = nullptr;
  char* at_ = nullptr;

 private:
  static constexpr size_t kLargestKept = size_t{4} << 20;

  struct Storage {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would touch all the room that escaping might need.
    std::unique_ptr<char[]> bytes;
    size_t capacity;
  };

  void Grow(size_t bytes) {
    const size_t used = size();
    const size_t capacity = std::max(2 * storage_.capacity, used + bytes);
    // NOLINTNEXTLINE(modernize-avoid-c-arrays)
    Storage larger{std::make_unique_for_overwrite<char[]>(capacity), capacity};
    std::copy_n(begin_, used, larger.bytes.get());
    storage_ = std::move(larger);
    Point(used);
  }

  void Point(size_t used) {
    begin_ = storage_.bytes.get();
    at_ = begin_ + used;
    end_ = begin_ + storage_.capacity;
  }

  static inline thread_local Storage storage_{};
  char* end_ = nullptr;
};

// Each `fill` writes the members of an object, or the items of a list.
class JsonLineWriter : public LineBuffer {
 public:
  void Document(const auto& fill) {
    Item(fill);
    at_[-1] = '\n';
  }

  void Object(std::string_view key, const auto& fill) {
    Key(key, 0);
    Item(fill);
  }
  void List(std::string_view key, const auto& fill) {
    Key(key, 0);
    Enclose('[', fill, ']');
  }
  void Item(const auto& fill) { Enclose('{', fill, '}'); }
  void TextItem(std::string_view text) {
    Reserve(JsonStringBound(text.size()) + 1);
    at_ = WriteJsonString(at_, text);
    Put(',');
  }

  [[gnu::always_inline]] void Text(std::string_view key, std::string_view text) {
    Key(key, 0);
    TextItem(text);
  }
  [[gnu::always_inline]] void Id(std::string_view key, uint64_t id) {
    Key(key, kLongestNumber + 3);
    Put('"');
    PutNumber(id);
    Put("\",");
  }
  [[gnu::always_inline]] void Integer(std::string_view key, int64_t number) {
    Key(key, kLongestNumber + 1);
    PutNumber(number);
    Put(',');
  }
  void Flag(std::string_view key, bool flag) { Json(key, flag ? "true" : "false"); }
  void Null(std::string_view key) { Json(key, "null"); }
  void Json(std::string_view key, std::string_view json) {
    Key(key, json.size() + 1);
    Put(json);
    Put(',');
  }

 private:
  [[gnu::always_inline]] void Key(std::string_view key, size_t then) {
    Reserve(key.size() + 3 + then);
    Put('"');
    Put(key);
    Put("\":");
  }

  // Every value is followed by a comma, which the closing bracket replaces.
  void Enclose(char open, const auto& fill, char close) {
    Reserve(1);
    Put(open);
    fill();
    Reserve(2);
    if (at_[-1] == ',') --at_;
    Put(close);
    Put(',');
  }
};

class BsonLineWriter : public LineBuffer {
 public:
  void Document(const auto& fill) {
    const size_t start = size();
    Reserve(sizeof(int32_t));
    at_ += sizeof(int32_t);
    fill();
    Reserve(1);
    Put('\0');
    Store(begin_ + start, static_cast<int32_t>(size() - start));
  }

  void Object(std::string_view key, const auto& fill) {
    Key(kObject, key, 0);
    Document(fill);
  }
  void List(std::string_view key, const auto& fill) {
    Key(kList, key, 0);
    const size_t outer_items = std::exchange(items_, 0);
    Document(fill);
    items_ = outer_items;
  }
  void Item(const auto& fill) {
    ItemKey(kObject);
    Document(fill);
  }
  void TextItem(std::string_view text) {
    ItemKey(kText);
    PutText(text);
  }

  [[gnu::always_inline]] void Text(std::string_view key, std::string_view text) {
    Key(kText, key, 0);
    PutText(text);
  }
  [[gnu::always_inline]] void Id(std::string_view key, uint64_t id) {
    Key(kText, key, sizeof(int32_t) + kLongestNumber + 1);
    char* const digits = at_ += sizeof(int32_t);
    PutNumber(id);
    Put('\0');
    Store(digits - sizeof(int32_t), static_cast<int32_t>(at_ - digits));
  }
  // A double past 32 bits, since older JavaScript clients cannot add up an int64.
  [[gnu::always_inline]] void Integer(std::string_view key, int64_t number) {
    const bool fits = std::in_range<int32_t>(number);
    Key(fits ? kInt32 : kDouble, key, sizeof(double));
    at_ = fits ? Store(at_, static_cast<int32_t>(number)) : Store(at_, static_cast<double>(number));
  }
  void Flag(std::string_view key, bool flag) {
    Key(kBoolean, key, 1);
    Put(flag ? '\1' : '\0');
  }
  void Null(std::string_view key) { Key(kNull, key, 0); }
  // As text: BSON streams never nest rows.
  void Json(std::string_view key, std::string_view json) { Text(key, json); }

 private:
  enum Type : char { kDouble = 1, kText = 2, kObject = 3, kList = 4, kBoolean = 8, kNull = 10, kInt32 = 16 };

  static char* Store(char* at, auto number) {
    static_assert(std::endian::native == std::endian::little);
    std::memcpy(at, &number, sizeof number);
    return at + sizeof number;
  }

  [[gnu::always_inline]] void Key(Type type, std::string_view key, size_t then) {
    Reserve(key.size() + 2 + then);
    Put(type);
    Put(key);
    Put('\0');
  }
  void ItemKey(Type type) {
    Reserve(kLongestNumber + 2);
    Put(type);
    PutNumber(items_++);
    Put('\0');
  }
  void PutText(std::string_view text) {
    Reserve(sizeof(int32_t) + text.size() + 1);
    at_ = Store(at_, static_cast<int32_t>(text.size() + 1));
    Put(text);
    Put('\0');
  }

  size_t items_ = 0;  // Of the innermost open list.
};

// The line {`fill(writer)`}, where `writer` is either of the above.
Line WriteLine(Encoding encoding, const auto& fill) {
  const auto write = [&](auto writer) {
    writer.Document([&] { fill(writer); });
    return writer.Share();
  };
  return encoding == Encoding::kBson ? write(BsonLineWriter()) : write(JsonLineWriter());
}

}  // namespace sakia
