// The frames of RSocket 1.0, one to a WebSocket message and so without a length.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "server/api_error.h"

namespace sakia::rsocket {

enum class Type : uint8_t {
  kSetup = 1,
  kKeepalive = 3,
  kRequestResponse = 4,
  kRequestStream = 6,
  kRequestChannel = 7,
  kRequestN = 8,
  kCancel = 9,
  kPayload = 10,
  kError = 11,
};

enum class ErrorCode : uint16_t {
  kUnsupportedSetup = 0x2,
  kRejectedSetup = 0x3,
  kConnectionError = 0x101,
  kApplicationError = 0x201,
  kRejected = 0x202,
};

// From a client. It borrows from the message. Only what its type has is set, and any type may come.
struct Frame {
  uint32_t stream = 0;
  Type type{};

  bool wants_lease_or_resume = false;  // kSetup
  Duration lifetime{};
  std::string_view metadata_type;
  std::string_view data_type;

  bool wants_answer = false;  // kKeepalive
  bool fragmented = false;    // kRequestStream
  uint32_t credit = 0;        // kRequestStream, kRequestN
  std::string_view metadata;
  std::string_view data;
};

// kInvalid if it is cut short, or of another version.
Result<Frame> ParseFrame(std::string_view message);

// Metadata or data as JSON text, which is unchecked. kInvalid unless `type` is JSON's, or BSON's and `bytes`
// fit.
Result<std::string> ToJson(std::string_view bytes, std::string_view type);
bool IsSupportedType(std::string_view type);

// What comes before a line.
std::string NextHeader(uint32_t stream);
std::string CompleteFrame(uint32_t stream);
std::string KeepaliveAnswer(std::string_view data);
// SDKs discard their token unless the text has a code.
std::string ErrorFrame(uint32_t stream, ErrorCode code, const ApiError& error);

}  // namespace sakia::rsocket
