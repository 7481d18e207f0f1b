// Bytes -> one HTTP request. The doorway to Beast.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "server/api_error.h"
#include "server/http.h"

namespace sakia {

class RequestReader {
 public:
  static constexpr size_t kMaxHeadBytes = size_t{64} << 10;
  // A client names every bucket that it holds, and it may hold 100,000.
  static constexpr size_t kMaxBodyBytes = size_t{16} << 20;

  RequestReader();
  ~RequestReader();

  // Each removes what it has used from the front of `input`, and is called again when more has arrived. After
  // an error the connection's later bytes mean nothing.
  std::optional<ApiError> ReadHead(std::string& input);
  // Appends to `body`, or discards if that is null. Requires head().
  std::optional<ApiError> ReadBody(std::string& input, std::string* body);

  // Null until the headers are complete.
  const RequestHead* head() const;
  bool done() const;

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace sakia
