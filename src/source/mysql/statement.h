// What a statement in the binlog may have done. It is not parsed: any table that it names counts as changed,
// unless its first words show that it leaves rows alone. A needless copy sends clients nothing.
#pragma once

#include <string>

#include "base/table.h"

namespace sakia::mysql {

class Statement {
 public:
  enum class Kind : uint8_t {
    kBegin,
    kCommit,
    kRollback,
    kRollbackToSavepoint,
    kXaStart,
    kXaCommit,
    kXaRollback,
    kInert,  // It changes neither rows nor tables.
    kOther,
  };

  // `schema` is the session's default.
  Statement(std::string_view text, std::string_view schema);

  Kind kind() const { return kind_; }
  // For the XA kinds: the transaction's name.
  std::string_view xid() const { return std::string_view(text_).substr(after_words_); }
  bool MayChangeRowsOf(const TableName& table) const;

 private:
  bool Mentions(std::string_view name) const;

  std::string text_;  // In lower case.
  std::string schema_;
  Kind kind_ = Kind::kOther;
  size_t after_words_ = 0;
  bool keeps_rows_ = false;
  bool drops_schema_ = false;
};

}  // namespace sakia::mysql
