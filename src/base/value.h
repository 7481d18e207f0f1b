// The values that queries see: SQLite's five storage classes.
#pragma once

#include <cstdint>
#include <string_view>

namespace sakia {

enum class ValueType : uint8_t { kNull, kInteger, kReal, kText, kBlob };

// Borrows its text or bytes, usually from an Arena or a network buffer. Text is UTF-8.
class Value {
 public:
  Value() = default;

  static Value Integer(int64_t number) { return {ValueType::kInteger, {.integer = number}, 0}; }
  static Value Real(double number) { return {ValueType::kReal, {.real = number}, 0}; }
  static Value Text(std::string_view text) { return {ValueType::kText, {.data = text.data()}, text.size()}; }
  static Value Blob(std::string_view bytes) {
    return {ValueType::kBlob, {.data = bytes.data()}, bytes.size()};
  }

  ValueType type() const { return type_; }
  bool is_null() const { return type_ == ValueType::kNull; }
  bool has_bytes() const { return type_ == ValueType::kText || type_ == ValueType::kBlob; }

  // Each requires the matching type.
  int64_t integer() const { return payload_.integer; }
  double real() const { return payload_.real; }
  std::string_view bytes() const { return {payload_.data, size_}; }

 private:
  union Payload {
    int64_t integer;
    double real;
    const char* data;
  };

  Value(ValueType type, Payload payload, size_t size)
      : payload_(payload), size_(static_cast<uint32_t>(size)), type_(type) {}

  Payload payload_{};
  uint32_t size_ = 0;
  ValueType type_ = ValueType::kNull;
};

}  // namespace sakia
