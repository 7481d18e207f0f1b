#include "server/rsocket_peer.h"

#include <algorithm>

#include "base/metrics.h"
#include "server/request_body.h"
#include "server/request_reader.h"

namespace sakia {
namespace {

using rsocket::ErrorCode;
using rsocket::Frame;
using rsocket::Type;

constexpr Duration kSetupTimeout = std::chrono::seconds(10);
constexpr Duration kIdleTimeout = std::chrono::seconds(72);
constexpr size_t kLongestEcho = 1024;

// A member of a frame's metadata, or empty.
std::string MetadataOf(const Frame& frame, std::string_view type, std::string_view field) {
  const Result<std::string> json = rsocket::ToJson(frame.metadata, type);
  const Result<std::string> text = json.ok() ? ParseTextField(*json, field) : json.status();
  return text.ok() ? *text : "";
}

}  // namespace

RSocketPeer::RSocketPeer(Services& services, const RequestHead& head, Time now, Wakers wakers, Outbox& out)
    : services_(services),
      wakers_(std::move(wakers)),
      socket_(head, out),
      user_agent_(head.user_agent),
      alive_until_(now + kSetupTimeout),
      idle_until_(alive_until_) {}

Time RSocketPeer::due() const {
  if (login_) return login_->deadline();
  if (!stream_) return std::min(alive_until_, idle_until_);
  return std::min(alive_until_, stream_->credit > 0 ? stream_->sync.due() : stream_->sync.expires());
}

Exchange::Then RSocketPeer::Pull(std::string& input, Time now, Outbox& out) {
  Receive(input, now, out);
  if (!closing_ && !login_ && (now >= alive_until_ || (!stream_ && now >= idle_until_))) {
    Fail(ErrorCode::kConnectionError, ApiError::BadRequest("The client has been silent for too long.", 408),
         out);
  }
  if (closing_) return Then::kClose;
  return stream_ && Send(now, out) ? Then::kPull : Then::kWait;
}

void RSocketPeer::Stop(Outbox& out) {
  if (stream_) socket_.Write(rsocket::CompleteFrame(stream_->id), nullptr, out);
  WebSocket::Close(WebSocket::Closing::kGoingAway, out);
}

void RSocketPeer::Receive(std::string& input, Time now, Outbox& out) {
  using Closing = WebSocket::Closing;
  for (PollLogin(now, out); !closing_ && !login_; PollLogin(now, out)) {
    // As over HTTP, a stranger's large message is never kept.
    const size_t limit = trusted() ? RequestReader::kMaxBodyBytes : RequestReader::kMaxHeadBytes;
    const Result<std::optional<std::string>> message = socket_.Read(input, limit, out);
    if (message.ok() && !*message) return;
    const Result<Frame> frame = message.ok() ? rsocket::ParseFrame(**message) : message.status();
    const Status status = frame.status();
    if (status.ok()) {
      OnFrame(*frame, now, out);
    } else if (status.code() == Code::kCancelled) {
      WebSocket::Close(Closing::kNormal, out);
      closing_ = true;
    } else {
      Fail(ErrorCode::kConnectionError, ApiError::Invalid(status), out,
           status.code() == Code::kLimit ? Closing::kTooLarge : Closing::kProtocolError);
    }
  }
}

void RSocketPeer::OnFrame(const Frame& frame, Time now, Outbox& out) {
  if (!trusted()) {
    OnSetup(frame, now, out);
    return;
  }
  alive_until_ = now + lifetime_;
  const bool is_ours = stream_ && frame.stream == stream_->id;
  const auto refuse = [&](ErrorCode code, const ApiError& error) {
    socket_.Write(rsocket::ErrorFrame(frame.stream, code, error), nullptr, out);
  };
  switch (frame.type) {
    case Type::kKeepalive:
      if (frame.wants_answer)
        socket_.Write(rsocket::KeepaliveAnswer(frame.data.substr(0, kLongestEcho)), nullptr, out);
      break;
    case Type::kRequestStream:
      if (stream_) {
        refuse(ErrorCode::kRejected, ApiError::BadRequest("A WebSocket carries one stream at a time."));
      } else if (const std::optional<ApiError> error = Open(frame, now)) {
        refuse(ErrorCode::kApplicationError, *error);
      }
      break;
    case Type::kRequestN:
      if (is_ours) stream_->credit += frame.credit;
      break;
    case Type::kCancel:
      if (is_ours) EndStream("", now, out);
      break;
    case Type::kRequestResponse:
    case Type::kRequestChannel:
      refuse(ErrorCode::kRejected, ApiError::BadRequest("Only REQUEST_STREAM is served."));
      break;
    default:
      break;  // The protocol lets a peer ignore what it does not expect.
  }
}

void RSocketPeer::OnSetup(const Frame& frame, Time now, Outbox& out) {
  if (frame.type != Type::kSetup || frame.stream != 0) {
    Fail(ErrorCode::kUnsupportedSetup, ApiError::BadRequest("The first frame must be SETUP."), out);
  } else if (frame.wants_lease_or_resume) {
    Fail(ErrorCode::kRejectedSetup, ApiError::BadRequest("Leases and resuming are not supported."), out);
  } else if (!rsocket::IsSupportedType(frame.metadata_type) || !rsocket::IsSupportedType(frame.data_type)) {
    Fail(ErrorCode::kRejectedSetup,
         ApiError::BadRequest("The MIME types must be application/json or application/bson.", 415), out);
  } else {
    metadata_type_ = frame.metadata_type;
    data_type_ = frame.data_type;
    lifetime_ = frame.lifetime;
    if (std::string agent = MetadataOf(frame, metadata_type_, "user_agent"); !agent.empty())
      user_agent_ = std::move(agent);
    login_.emplace(services_.authenticator, MetadataOf(frame, metadata_type_, "token"), now,
                   wakers_.wake_late);
  }
}

void RSocketPeer::PollLogin(Time now, Outbox& out) {
  std::optional<OrApiError<Token>> token = login_ ? login_->Poll(now) : std::nullopt;
  if (!token) return;
  login_.reset();
  const auto* refusal = std::get_if<ApiError>(&*token);
  auto seat = refusal ? *refusal : Seat::Take(services_);
  if (const auto* error = std::get_if<ApiError>(&seat)) {
    Fail(ErrorCode::kRejectedSetup, *error, out);
    return;
  }
  seat_ = std::get<std::unique_ptr<Seat>>(std::move(seat));
  token_ = std::get<Token>(*std::move(token));
  alive_until_ = now + lifetime_;
  idle_until_ = now + kIdleTimeout;
}

std::optional<ApiError> RSocketPeer::Open(const Frame& frame, Time now) {
  if (frame.fragmented || frame.stream == 0)
    return ApiError::BadRequest("Send the request as one frame, on a stream of its own.");
  if (MetadataOf(frame, metadata_type_, "path") != "/sync/stream") return ApiError::NoRoute();
  const Result<std::string> body = rsocket::ToJson(frame.data, data_type_);
  Result<SyncRequest> request = body.ok() ? ParseSyncRequest(*body) : body.status();
  if (!request.ok()) return ApiError::Invalid(request.status());
  request->encoding = Encoding::kBson;
  request->user_agent = user_agent_;
  // NOLINTNEXTLINE(modernize-make-unique): its session cannot be moved, so it is built in place.
  stream_ = std::unique_ptr<Stream>(
      new Stream{{*services_.sync, *std::move(request), *token_, now, wakers_}, frame.stream, frame.credit});
  return std::nullopt;
}

bool RSocketPeer::Send(Time now, Outbox& out) {
  using State = SyncStream::State;
  auto& [sync, id, credit, lines, sent] = *stream_;
  // No data goes out after the token's end, and the stream ends then even without credit.
  const bool expired = now >= sync.expires();
  State state = State::kMore;
  if (expired || (sent == lines.size() && credit > 0)) {
    lines.clear();
    sent = 0;
    const OrApiError<State> outcome = sync.Pull(now, lines);
    if (const auto* error = std::get_if<ApiError>(&outcome)) {
      EndStream(rsocket::ErrorFrame(id, ErrorCode::kApplicationError, *error), now, out);
      return false;
    }
    state = std::get<State>(outcome);
  }

  size_t before = 0;
  size_t after = 0;
  for (; sent < lines.size() && credit > 0; --credit) {
    before += lines[sent]->size();
    after += socket_.Write(rsocket::NextHeader(id), std::move(lines[sent++]), out);
  }
  Count(Counter::kBytesSynced, before);
  Count(Counter::kBytesSent, after);
  if (state != State::kEnded) return state == State::kMore && credit > 0;
  EndStream(rsocket::CompleteFrame(id), now, out);
  return false;
}

void RSocketPeer::EndStream(const std::string& last_frame, Time now, Outbox& out) {
  if (!last_frame.empty()) socket_.Write(last_frame, nullptr, out);
  stream_.reset();
  idle_until_ = now + kIdleTimeout;
}

void RSocketPeer::Fail(ErrorCode code, const ApiError& error, Outbox& out, WebSocket::Closing why) {
  socket_.Write(rsocket::ErrorFrame(0, code, error), nullptr, out);
  WebSocket::Close(why, out);
  closing_ = true;
}

}  // namespace sakia
