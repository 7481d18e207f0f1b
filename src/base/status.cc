#include "base/status.h"

#include <cstdio>
#include <cstdlib>

namespace sakia {

Status::Status(Code code, std::string message)
    : error_(std::make_shared<const Details>(Details{code, std::move(message)})) {
  SAKIA_CHECK(code != Code::kOk);
}

Status Status::WithContext(std::string_view context) const {
  return ok() ? *this : Error(code(), "{}: {}", context, message());
}

void CheckFailed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "{}:{}: expected {}. This is a bug in Sakia; please report it.\n", file, line,
             condition);
  std::abort();
}

}  // namespace sakia
