// Documents as rows. docs/mongodb.md gives the value of each type.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "mongodb/document.h"
#include "source/source.h"

namespace sakia::mongodb {

// The row key for a document's `_id`. Ids of different types have different keys.
std::string_view KeyOf(Fields document, Arena& arena);

// For one collection. One thread at a time.
class DocumentDecoder {
 public:
  // `selection` must outlive it.
  DocumentDecoder(const Selection& selection, TableName table)
      : selection_(selection), table_(std::move(table)), options_(selection.value_options()) {}

  // The row points into both arguments.
  Row Decode(Fields document, Arena& arena);

 private:
  bool Wants(std::string_view field);

  const Selection& selection_;
  const TableName table_;
  const ValueOptions options_;
  boost::unordered_flat_map<std::string_view, bool> wanted_;  // The names are in `names_`.
  Arena names_;

  // Kept from row to row for their memory.
  std::vector<Value> values_;
  std::string shape_;
  std::string text_;
};

// Each field's name, the name of its type, and the kind of value that it gives.
struct FieldSample {
  std::string name;
  std::string type;
  ValueType value_type{};
};
std::vector<FieldSample> SampleFields(Fields document);

}  // namespace sakia::mongodb
