#include "server/connection.h"

#include <array>
#include <chrono>
#include <utility>

#include "base/log.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;

constexpr Duration kHeadTimeout = 10s;
constexpr Duration kBodyTimeout = 120s;
constexpr Duration kIdleTimeout = 72s;  // Above the 60 s for which load balancers keep a connection.
constexpr Duration kReplyTimeout = 30s;
constexpr Duration kFinishTimeout = 30s;
constexpr Duration kLingerTimeout = 5s;
constexpr Duration kExpiryGrace = 2s;  // For a busy socket to drain and take the last line.

}  // namespace

void Connection::OnOpen() { SetTimer(kHeadTimeout); }

void Connection::Close() {
  if (closed()) return;
  state_ = State::kClosed;
  EndStream();
  CloseSocket();
}

void Connection::OnBytes(std::string_view bytes) {
  if (state_ == State::kLingering || closed()) return;
  input_ += bytes;
  if (state_ == State::kIdle || state_ == State::kReading) {
    ReadRequest();
  } else if (input_.size() > RequestReader::kMaxHeadBytes) {
    Close();  // It keeps sending requests without waiting for the replies.
  }
}

void Connection::OnWritable() {
  if (!closed()) Flush();
}

void Connection::OnResume() {
  if (state_ == State::kIdle && !input_.empty()) {
    ReadRequest();
  } else if (state_ == State::kStreaming) {
    stream_ready_ = true;
    if (outbox_.empty()) Pull();
  }
}

void Connection::OnTimer() {
  if (state_ == State::kReading) {
    RespondAndClose(ApiError::BadRequest("The request took too long to arrive.", 408));
  } else if (state_ == State::kAwaiting) {
    RespondAndClose(ApiError::Internal("answer a request",
                                       Error(Code::kUnavailable, "the source did not answer in time")));
  } else if (state_ == State::kStreaming && outbox_.empty()) {
    stream_timer_ = {};
    Pull();
  } else if (state_ == State::kStreaming &&
             services_.clock.Now() < stream_->timer().expires() + kExpiryGrace) {
    stream_timer_ = {};
    SetStreamTimer(stream_->timer().expires() + kExpiryGrace);
  } else {
    Close();
  }
}

void Connection::ReadRequest() {
  const bool fresh = std::exchange(state_, State::kReading) == State::kIdle;
  if (fresh) {
    request_ = std::make_unique<Request>();
    framing_ = {};
  }
  Request& request = *request_;
  const bool had_head = request.admission.has_value();
  std::optional<ApiError> error;
  if (!had_head) {
    error = request.reader.ReadHead(input_);
    if (const RequestHead* head = request.reader.head(); head && !error) {
      framing_ = head->framing;
      request.admission = services_.router.Admit(*head);
    }
  }
  Call* call = request.admission ? std::get_if<Call>(&*request.admission) : nullptr;
  if (request.admission) error = request.reader.ReadBody(input_, call ? &request.body : nullptr);

  if (error) {
    RespondAndClose(*error);
  } else if (request.reader.done()) {
    Act(call ? Router::Interpret(std::move(*call), request.body)
             : std::get<Reply>(std::move(*request.admission)));
  } else {
    if (fresh) SetTimer(kHeadTimeout);
    if (request.admission && !had_head) AwaitBody();
  }
}

void Connection::AwaitBody() {
  if (std::holds_alternative<Call>(*request_->admission)) SetTimer(kBodyTimeout);
  if (!request_->reader.head()->expects_continue || !framing_.chunked) return;
  outbox_.PutContinue();
  Flush();
  if (!outbox_.empty()) Close();  // The client is not reading, though it asked for this.
}

void Connection::Act(Router::Action action) {
  request_.reset();
  input_.shrink_to_fit();
  if (auto* job = std::get_if<StreamJob>(&action)) {
    StartStream(std::move(*job));
  } else if (const auto* request = std::get_if<WriteCheckpointRequest>(&action)) {
    services_.issue(*request, [request = *request, done = AwaitReply()](const Result<uint64_t>& number) {
      done(Router::Answer(request, number));
    });
  } else if (auto* admin = std::get_if<AdminRequest>(&action)) {
    services_.admin(std::move(*admin), AwaitReply());
  } else {
    Respond(std::get<Reply>(action));
  }
}

std::function<void(Reply)> Connection::AwaitReply() {
  state_ = State::kAwaiting;
  SetTimer(kReplyTimeout);
  return [post = MakePost(), weak = weak_from_this()](Reply reply) {
    post([weak, reply = std::move(reply)] {
      // A timeout ends the connection, so this cannot be taken for a later request's answer.
      const std::shared_ptr<Connection> self = weak.lock();
      if (self && self->state_ == State::kAwaiting) self->Respond(reply);
    });
  };
}

void Connection::Respond(const Reply& reply) {
  outbox_.PutReply(reply, framing_);
  Finish();
}

void Connection::RespondAndClose(const ApiError& error) {
  request_.reset();
  framing_.keep_alive = false;
  Respond(Reply::Of(error));
}

void Connection::StartStream(StreamJob job) {
  if (services_.streams++ >= services_.max_streams) {
    --services_.streams;
    static Throttle throttle;
    if (throttle.Allow()) {
      LogWarning("refused a client: {} streams are open. Raise api.parameters.max_concurrent_connections",
                 services_.max_streams);
    }
    Respond(Reply::Of({429, "PSYNC_S2304", "The server has too many open streams. Try again shortly."}));
    return;
  }
  state_ = State::kStreaming;
  stream_.emplace(services_.hub, std::move(job), framing_, services_.clock.Now(),
                  [this] { ScheduleResume(); });
  stream_ready_ = true;
  stream_timer_ = {};
  Pull();
}

void Connection::Pull() {
  const HttpStream::Then then = stream_->Pull(stream_ready_, services_.clock.Now(), outbox_);
  stream_ready_ = then == HttpStream::Then::kPull;
  if (then == HttpStream::Then::kPull || then == HttpStream::Then::kWait) {
    SetStreamTimer(stream_->timer().due());
    Flush();
    return;
  }
  if (then == HttpStream::Then::kCut) framing_.keep_alive = false;
  EndStream();
  Finish();
}

void Connection::EndStream() {
  if (!stream_) return;
  stream_.reset();
  --services_.streams;
}

void Connection::SetStreamTimer(Time due) {
  if (std::exchange(stream_timer_, due) != due) SetTimer(due - services_.clock.Now());
}

void Connection::Finish() {
  state_ = State::kFinishing;
  Flush();
  if (state_ == State::kFinishing) SetTimer(kFinishTimeout);
}

void Connection::Flush() {
  while (!outbox_.empty()) {
    std::array<iovec, 1024> pieces;  // Linux's IOV_MAX.
    const std::optional<size_t> sent = Send(std::span(pieces).first(outbox_.Gather(pieces)));
    if (!sent) Close();
    if (sent.value_or(0) == 0) return;
    outbox_.Consume(*sent);
  }
  OnFlushed();
}

void Connection::OnFlushed() {
  if (state_ == State::kStreaming) {
    SetStreamTimer(stream_->timer().due());
    if (stream_ready_) ScheduleResume();
  } else if (state_ == State::kFinishing && framing_.keep_alive) {
    state_ = State::kIdle;
    SetTimer(kIdleTimeout);
    if (!input_.empty()) ScheduleResume();
  } else if (state_ == State::kFinishing) {
    state_ = State::kLingering;
    EndSending();
    SetTimer(kLingerTimeout);
  }
}

}  // namespace sakia
