#include "server/rsocket_frames.h"

#include "base/bytes.h"
#include "server/bson_reader.h"

namespace sakia::rsocket {
namespace {

constexpr int kFlagBits = 10;
constexpr uint16_t kHasMetadata = 0x100;
constexpr uint16_t kResume = 0x80;
constexpr uint16_t kLease = 0x40;
constexpr uint16_t kRespond = 0x80;
constexpr uint16_t kFollows = 0x80;
constexpr uint16_t kComplete = 0x40;
constexpr uint16_t kNext = 0x20;

constexpr std::string_view kJsonType = "application/json";
constexpr std::string_view kBsonType = "application/bson";

uint32_t Read31Bits(ByteReader& in) { return in.Fixed<uint32_t>() & uint32_t{INT32_MAX}; }

void ReadPayload(ByteReader& in, uint16_t flags, Frame& frame) {
  if ((flags & kHasMetadata) != 0) {
    const size_t high = in.Fixed<uint8_t>();
    frame.metadata = in.Bytes(high << 16 | in.Fixed<uint16_t>());
  }
  frame.data = in.rest();
}

void ReadSetup(ByteReader& in, uint16_t flags, Frame& frame) {
  if (in.Fixed<uint16_t>() != 1) in.Fail();
  in.Bytes(2 + 4);  // The minor version, and the time between keepalives.
  frame.lifetime = Duration(Read31Bits(in));
  frame.wants_lease_or_resume = (flags & (kLease | kResume)) != 0;
  if ((flags & kResume) != 0) in.Bytes(in.Fixed<uint16_t>());
  frame.metadata_type = in.Bytes(in.Fixed<uint8_t>());
  frame.data_type = in.Bytes(in.Fixed<uint8_t>());
  ReadPayload(in, flags, frame);
}

std::string Header(uint32_t stream, Type type, uint16_t flags) {
  std::string header;
  AppendFixed(header, stream);
  AppendFixed(header, static_cast<uint16_t>(static_cast<unsigned>(type) << kFlagBits | flags));
  return header;
}

}  // namespace

Result<Frame> ParseFrame(std::string_view message) {
  ByteReader in(message);
  Frame frame{.stream = Read31Bits(in)};
  const auto flags = in.Fixed<uint16_t>();
  frame.type = static_cast<Type>(flags >> kFlagBits);
  if (frame.type == Type::kSetup) ReadSetup(in, flags, frame);
  if (frame.type == Type::kRequestStream || frame.type == Type::kRequestN) frame.credit = Read31Bits(in);
  if (frame.type == Type::kRequestStream) {
    frame.fragmented = (flags & kFollows) != 0;
    ReadPayload(in, flags, frame);
  }
  if (frame.type == Type::kKeepalive) {
    frame.wants_answer = (flags & kRespond) != 0;
    in.Bytes(8);  // The position, which only resuming needs.
    frame.data = in.rest();
  }
  if (!in.ok()) return Error(Code::kInvalid, "an RSocket frame is cut short, or is not of version 1");
  return frame;
}

bool IsSupportedType(std::string_view type) { return type == kJsonType || type == kBsonType; }

Result<std::string> ToJson(std::string_view bytes, std::string_view type) {
  if (type == kBsonType) return BsonToJson(bytes);
  if (type == kJsonType) return std::string(bytes);
  return Error(Code::kInvalid, "the MIME types must be {} or {}", kJsonType, kBsonType);
}

std::string NextHeader(uint32_t stream) { return Header(stream, Type::kPayload, kNext); }
std::string CompleteFrame(uint32_t stream) { return Header(stream, Type::kPayload, kComplete); }

std::string KeepaliveAnswer(std::string_view data) {
  std::string frame = Header(0, Type::kKeepalive, 0);
  AppendFixed(frame, uint64_t{0});
  return frame.append(data);
}

std::string ErrorFrame(uint32_t stream, ErrorCode code, const ApiError& error) {
  std::string frame = Header(stream, Type::kError, 0);
  AppendFixed(frame, static_cast<uint32_t>(code));
  return frame + fmt::format("[{}] {}", error.code, error.description);
}

}  // namespace sakia::rsocket
