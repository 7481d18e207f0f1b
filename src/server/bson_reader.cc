#include "server/bson_reader.h"

#include <bson/bson.h>

#include <cmath>

#include "base/json.h"
#include "base/json_writer.h"

namespace sakia {
namespace {

bool AppendMembers(bson_iter_t& at, bool is_list, int depth, std::string& out);

// libbson's own JSON would spell a large whole number, which JavaScript sends as a double, as a real.
bool AppendValue(const bson_iter_t& at, int depth, std::string& out) {
  switch (bson_iter_type(&at)) {
    case BSON_TYPE_DOCUMENT:
    case BSON_TYPE_ARRAY: {
      bson_iter_t child;
      return bson_iter_recurse(&at, &child) &&
             AppendMembers(child, BSON_ITER_HOLDS_ARRAY(&at), depth + 1, out);
    }
    case BSON_TYPE_UTF8: {
      uint32_t size = 0;
      const char* text = bson_iter_utf8(&at, &size);
      AppendJsonString(out, {text, size});
      return true;
    }
    case BSON_TYPE_INT32:
    case BSON_TYPE_INT64:
      AppendInteger(out, bson_iter_as_int64(&at));
      return true;
    case BSON_TYPE_DOUBLE:
      AppendReal(out, bson_iter_double(&at));
      return std::isfinite(bson_iter_double(&at));
    case BSON_TYPE_BOOL:
      out += bson_iter_bool(&at) ? "true" : "false";
      return true;
    case BSON_TYPE_NULL:
    case BSON_TYPE_UNDEFINED:
      out += "null";
      return true;
    default:
      return false;
  }
}

bool AppendMembers(bson_iter_t& at, bool is_list, int depth, std::string& out) {
  if (depth > Json::kMaxDepth) return false;
  out += is_list ? '[' : '{';
  for (const char* comma = ""; bson_iter_next(&at); comma = ",") {
    out += comma;
    if (!is_list) out += JsonString(bson_iter_key(&at)) + ':';
    if (!AppendValue(at, depth, out)) return false;
  }
  out += is_list ? ']' : '}';
  return at.err_off == 0;
}

}  // namespace

Result<std::string> BsonToJson(std::string_view bson) {
  bson_t document;
  bson_iter_t first;
  std::string json;
  if (!bson.empty() &&
      bson_init_static(&document, reinterpret_cast<const uint8_t*>(bson.data()), bson.size()) &&
      bson_iter_init(&first, &document) && AppendMembers(first, /*is_list=*/false, 1, json)) {
    return json;
  }
  return Error(Code::kInvalid, "the BSON is damaged, nests over {} deep, or holds a value that JSON cannot",
               Json::kMaxDepth);
}

}  // namespace sakia
