// Building and reading BSON. The doorway to libbson.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"

struct _bson_t;  // NOLINT(bugprone-reserved-identifier): libbson's own name.

namespace sakia::mongodb {

// UTF-8. Other strings of bytes are stored as binary.
struct Text {
  std::string_view text;
};

// A moment in the replica set's history.
struct ClusterTime {
  uint64_t value = 0;
};

// A field of any type, to be copied to another document.
struct AnyValue {
  std::string_view bson;
  const char* path;
};

// Borrows a document, or an array. A field that is absent, or of another type, reads as zero or empty.
class Fields {
 public:
  Fields() = default;
  explicit Fields(std::string_view bson) : bson_(bson) {}

  std::string_view bson() const { return bson_; }
  bool empty() const;

  // `path` may have dots.
  bool Has(const char* path) const;                               // And it is not null.
  uint64_t Integer(const char* path) const;                       // Or a boolean, date or ClusterTime.
  std::string_view Bytes(const char* path) const;                 // Or text.
  AnyValue Get(const char* path) const { return {bson_, path}; }  // Requires that it is present.
  Fields Child(const char* path) const;
  std::vector<Fields> Children(const char* path) const;
  std::vector<std::string_view> Keys() const;

 private:
  std::string_view bson_;
};

class List;

// Document("a", 1, "b", Document("$gt", 2)). Numbers, enums and times become 64-bit integers. Any other
// type of ours becomes the bytes that `Joined` makes of it.
class Document {
 public:
  Document();
  // A copy.
  explicit Document(Fields fields);
  template <typename Value, typename... More>
  Document(const char* key, const Value& value, const More&... more) : Document() {
    Add(key, value, more...);
  }

  template <typename Value, typename... More>
  Document& Add(const char* key, const Value& value, const More&... more) {
    if constexpr (std::is_same_v<Value, bool>) {
      AddBoolean(key, value);
    } else if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
      AddInteger(key, static_cast<int64_t>(value));
    } else if constexpr (std::is_array_v<Value>) {
      AddValue(key, Text{value});
    } else if constexpr (requires { AddValue(key, value); }) {
      AddValue(key, value);
    } else {
      AddValue(key, Joined(value));
    }
    if constexpr (sizeof...(More) > 0) Add(more...);
    return *this;
  }

  Fields fields() const;
  _bson_t* get() { return bson_.get(); }
  const _bson_t* get() const { return bson_.get(); }

 private:
  void AddBoolean(const char* key, bool value);
  void AddInteger(const char* key, int64_t value);
  void AddValue(const char* key, Time time) { AddInteger(key, time.time_since_epoch().count()); }
  void AddValue(const char* key, std::string_view bytes);
  void AddValue(const char* key, Text text);
  void AddValue(const char* key, AnyValue value);
  void AddValue(const char* key, ClusterTime time);
  void AddValue(const char* key, Fields document);
  void AddValue(const char* key, const Document& document) { AddValue(key, document.fields()); }
  void AddValue(const char* key, const List& list);

  std::unique_ptr<_bson_t, void (*)(_bson_t*)> bson_;
};

class List {
 public:
  template <typename... Values>
  static List Of(const Values&... values) {
    List list;
    (list.Add(values), ...);
    return list;
  }

  template <typename Value>
  void Add(const Value& value) {
    items_.Add(std::to_string(size_++).c_str(), value);
  }

  size_t size() const { return size_; }
  const Document& items() const { return items_; }

 private:
  Document items_;
  size_t size_ = 0;
};

}  // namespace sakia::mongodb
