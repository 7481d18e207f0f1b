// Records in Postgres's binary form, to be sent as one array for each column or as the data of a COPY.
#pragma once

#include <string>
#include <vector>

#include "postgres/connection.h"
#include "store/keys.h"

namespace sakia::postgres {

// A parameter. Numbers, ids and times are bigint; bytes, digests and keyed ids are bytea.
template <typename T>
void AppendBinary(std::string& out, const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    out.push_back(value ? 1 : 0);
  } else if constexpr (std::is_integral_v<T>) {
    AppendFixed(out, std::min<uint64_t>(value, INT64_MAX));
  } else {
    AppendPart(out, value);
  }
}

template <typename... T>
Statement Call(const char* sql, const T&... values) {
  Statement statement{sql};
  (AppendBinary(statement.parameters.emplace_back(), values), ...);
  return statement;
}

class Batch {
 public:
  // Requires: the same types in every call.
  template <typename... T>
  void Add(const T&... values) {
    if (size_++ == 0) types_ = {TypeOf<T>()...};
    AppendFixed<uint16_t>(bytes_, sizeof...(T));
    (AddField(values), ...);
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // `statement` with an array parameter added for each column. Requires: not empty.
  Statement AsArrays(Statement statement) const;
  // The records as COPY takes them.
  std::string_view bytes() const { return bytes_; }
  void Clear() {
    size_ = 0;
    bytes_.clear();
  }

 private:
  template <typename T>
  static constexpr uint32_t TypeOf() {
    constexpr uint32_t kBoolean = 16;
    constexpr uint32_t kBytea = 17;
    constexpr uint32_t kBigint = 20;
    if (std::is_same_v<T, bool>) return kBoolean;
    return std::is_integral_v<T> || std::is_enum_v<T> || std::is_same_v<T, Time> ? kBigint : kBytea;
  }

  template <typename T>
  void AddField(const T& value) {
    field_.clear();
    AppendBinary(field_, value);
    AppendFixed(bytes_, static_cast<uint32_t>(field_.size()));
    bytes_ += field_;
  }

  std::vector<uint32_t> types_;
  size_t size_ = 0;
  std::string bytes_;
  std::string field_;
};

}  // namespace sakia::postgres
