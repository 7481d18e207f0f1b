// Errors. Bad input and outages return a Status; only our own bugs assert.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

namespace sakia {

// Callers branch on the code, never on the text.
enum class Code : uint8_t {
  kOk,
  kInvalid,        // The input is wrong. The same call will fail again.
  kMisconfigured,  // An operator must change a setting, here or in a database.
  kUnavailable,    // An outage. A write may or may not have landed.
  kLimit,          // A stated limit was passed.
  kFenced,         // Another holder has the lease. Nothing was written.
  kStale,          // What the caller built on has changed. Read again and replan.
  kLost,           // The source cannot supply changes that we still need.
  kCorrupt,        // Stored bytes are damaged.
  kCancelled,      // A stop was requested.
};

// Success, or a code with a message that names the cause and, where there is one, the cure.
// Messages reach logs and clients, so they never hold a secret.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Code code, std::string message);

  bool ok() const { return error_ == nullptr; }
  Code code() const { return ok() ? Code::kOk : error_->code; }
  std::string_view message() const { return ok() ? std::string_view() : error_->message; }

  // The same error, as "`context`: message".
  Status WithContext(std::string_view context) const;

 private:
  struct Details {
    Code code;
    std::string message;
  };
  std::shared_ptr<const Details> error_;
};

template <typename... Args>
Status Error(Code code, fmt::format_string<Args...> format, Args&&... args) {
  return {code, fmt::format(format, std::forward<Args>(args)...)};
}

[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

// Asserts an invariant, in release builds too.
#define SAKIA_CHECK(condition) ((condition) ? void() : ::sakia::CheckFailed(#condition, __FILE__, __LINE__))

// A value or an error.
template <typename T>
class [[nodiscard]] Result {
 public:
  template <typename From = T>
    requires std::is_convertible_v<From, T>
  Result(From&& value) : state_(std::in_place_index<0>, std::forward<From>(value)) {}
  Result(Status error) : state_(std::in_place_index<1>, std::move(error)) { SAKIA_CHECK(!status().ok()); }

  bool ok() const { return state_.index() == 0; }
  Status status() const { return ok() ? Status() : std::get<1>(state_); }

  // These require ok().
  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T&& operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }

 private:
  std::variant<T, Status> state_;
};

// Returns from the calling function if the Status `expression` is an error.
#define SAKIA_TRY(expression)                                              \
  do {                                                                     \
    if (::sakia::Status sakia_status = (expression); !sakia_status.ok()) { \
      return sakia_status;                                                 \
    }                                                                      \
  } while (false)

// SAKIA_ASSIGN(auto rows, Read()) unwraps a Result, or returns its error from the calling function.
#define SAKIA_ASSIGN(target, ...) \
  SAKIA_ASSIGN_VIA(SAKIA_JOIN(sakia_result_, __COUNTER__), target, __VA_ARGS__)
#define SAKIA_JOIN(a, b) SAKIA_JOIN_EXPANDED(a, b)
#define SAKIA_JOIN_EXPANDED(a, b) a##b
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations.
#define SAKIA_ASSIGN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                \
  if (!result.ok()) return result.status();   \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace sakia
