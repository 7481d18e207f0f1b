#include "source/mysql/charset.h"

#include <unicode/ucnv.h>

#include <algorithm>
#include <map>
#include <memory>

#include "base/utf8.h"

namespace sakia::mysql {
namespace {

using Converter = std::unique_ptr<UConverter, void (*)(UConverter*)>;

// Null if ICU has none of that name.
UConverter* Open(const std::string& name) {
  thread_local std::map<std::string, Converter> opened;
  if (const auto found = opened.find(name); found != opened.end()) return found->second.get();
  UErrorCode error = U_ZERO_ERROR;
  return opened.emplace(name, Converter(ucnv_open(name.c_str(), &error), ucnv_close)).first->second.get();
}

}  // namespace

std::string ConverterFor(const std::string& charset) {
  static const std::map<std::string, std::string> kOtherNames = {{"utf8mb4", ""},
                                                                 {"utf8mb3", ""},
                                                                 {"utf8", ""},
                                                                 {"ascii", ""},
                                                                 {"latin1", "windows-1252"},
                                                                 {"latin7", "ISO-8859-13"},
                                                                 {"ucs2", "UTF-16BE"},
                                                                 {"utf16", "UTF-16BE"},
                                                                 {"utf32", "UTF-32BE"},
                                                                 {"ujis", "EUC-JP"},
                                                                 {"eucjpms", "EUC-JP"},
                                                                 {"euckr", "windows-949"},
                                                                 {"macroman", "macintosh"},
                                                                 {"macce", "x-mac-ce"},
                                                                 {"hp8", "hp-roman8"}};
  const auto other = kOtherNames.find(charset);
  return other == kOtherNames.end() ? charset : other->second;
}

bool CanConvert(const std::string& converter) { return converter.empty() || Open(converter) != nullptr; }

std::string_view ToUtf8(const std::string& converter, std::string_view bytes, Arena& arena) {
  if (converter.empty()) return RepairUtf8(bytes, arena);
  thread_local std::string text;
  text.resize(3 * bytes.size());
  UErrorCode error = U_ZERO_ERROR;
  const size_t size = ucnv_toAlgorithmic(UCNV_UTF8, Open(converter), text.data(),
                                         static_cast<int32_t>(std::min<size_t>(text.size(), INT32_MAX)),
                                         bytes.data(), static_cast<int32_t>(bytes.size()), &error);
  return arena.Copy(std::string_view(text).substr(0, size));
}

}  // namespace sakia::mysql
