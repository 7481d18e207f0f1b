#include "mongodb/document.h"

#include <bson/bson.h>

#include "base/status.h"

namespace sakia::mongodb {
namespace {

const uint8_t* Unsigned(std::string_view bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); }
std::string_view View(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

bool Begin(std::string_view bson, bson_iter_t& first) {
  return !bson.empty() && bson_iter_init_from_data(&first, Unsigned(bson), bson.size());
}

bool Find(std::string_view bson, const char* path, bson_iter_t& found) {
  bson_iter_t first;
  return Begin(bson, first) && bson_iter_find_descendant(&first, path, &found);
}

Fields Nested(const bson_iter_t& at) {
  uint32_t size = 0;
  const uint8_t* data = nullptr;
  (BSON_ITER_HOLDS_ARRAY(&at) ? bson_iter_array : bson_iter_document)(&at, &size, &data);
  return Fields(View(data, size));
}

}  // namespace

bool Fields::empty() const {
  bson_iter_t at;
  return !Begin(bson_, at) || !bson_iter_next(&at);
}

bool Fields::Has(const char* path) const {
  bson_iter_t at;
  return Find(bson_, path, at) && !BSON_ITER_HOLDS_NULL(&at);
}

uint64_t Fields::Integer(const char* path) const {
  bson_iter_t at;
  if (!Find(bson_, path, at)) return 0;
  if (BSON_ITER_HOLDS_DATE_TIME(&at)) return bson_iter_date_time(&at);
  if (!BSON_ITER_HOLDS_TIMESTAMP(&at)) return bson_iter_as_int64(&at);
  uint32_t seconds = 0;
  uint32_t increment = 0;
  bson_iter_timestamp(&at, &seconds, &increment);
  return uint64_t{seconds} << 32 | increment;
}

std::string_view Fields::Bytes(const char* path) const {
  bson_iter_t at;
  if (!Find(bson_, path, at)) return {};
  uint32_t size = 0;
  if (const char* text = bson_iter_utf8(&at, &size)) return {text, size};
  const uint8_t* data = nullptr;
  bson_iter_binary(&at, nullptr, &size, &data);
  return View(data, size);
}

Fields Fields::Child(const char* path) const {
  bson_iter_t at;
  return Find(bson_, path, at) ? Nested(at) : Fields();
}

std::vector<Fields> Fields::Children(const char* path) const {
  std::vector<Fields> children;
  if (bson_iter_t at; Begin(Child(path).bson_, at)) {
    while (bson_iter_next(&at)) children.push_back(Nested(at));
  }
  return children;
}

std::vector<std::string_view> Fields::Keys() const {
  std::vector<std::string_view> keys;
  if (bson_iter_t at; Begin(bson_, at)) {
    while (bson_iter_next(&at)) keys.emplace_back(bson_iter_key(&at));
  }
  return keys;
}

Document::Document() : bson_(bson_new(), bson_destroy) {}

Document::Document(Fields fields)
    : bson_(bson_new_from_data(Unsigned(fields.bson()), fields.bson().size()), bson_destroy) {
  SAKIA_CHECK(bson_ != nullptr);
}

Fields Document::fields() const { return Fields(View(bson_get_data(get()), get()->len)); }

void Document::AddBoolean(const char* key, bool value) {
  SAKIA_CHECK(bson_append_bool(get(), key, -1, value));
}

void Document::AddInteger(const char* key, int64_t value) {
  SAKIA_CHECK(bson_append_int64(get(), key, -1, value));
}

void Document::AddValue(const char* key, std::string_view bytes) {
  SAKIA_CHECK(bson_append_binary(get(), key, -1, BSON_SUBTYPE_BINARY, Unsigned(bytes), bytes.size()));
}

void Document::AddValue(const char* key, Text text) {
  SAKIA_CHECK(bson_append_utf8(get(), key, -1, text.text.data(), static_cast<int>(text.text.size())));
}

void Document::AddValue(const char* key, AnyValue value) {
  bson_iter_t at;
  SAKIA_CHECK(Find(value.bson, value.path, at) && bson_append_iter(get(), key, -1, &at));
}

void Document::AddValue(const char* key, ClusterTime time) {
  SAKIA_CHECK(bson_append_timestamp(get(), key, -1, time.value >> 32, static_cast<uint32_t>(time.value)));
}

void Document::AddValue(const char* key, Fields document) {
  bson_t child;
  SAKIA_CHECK(bson_init_static(&child, Unsigned(document.bson()), document.bson().size()));
  SAKIA_CHECK(bson_append_document(get(), key, -1, &child));
}

void Document::AddValue(const char* key, const List& list) {
  SAKIA_CHECK(bson_append_array(get(), key, -1, list.items().get()));
}

}  // namespace sakia::mongodb
