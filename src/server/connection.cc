#include "server/connection.h"

#include <array>
#include <chrono>
#include <utility>

#include "server/checkpoint_wait.h"
#include "server/http_stream.h"
#include "server/rsocket_peer.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;

constexpr Duration kHeadTimeout = 10s;
constexpr Duration kBodyTimeout = 120s;
constexpr Duration kIdleTimeout = 72s;  // Above the 60 s for which load balancers keep a connection.
constexpr Duration kReplyTimeout = 30s;
constexpr Duration kFinishTimeout = 30s;
constexpr Duration kLingerTimeout = 5s;

}  // namespace

void Connection::OnOpen() { SetTimer(kHeadTimeout); }

void Connection::Close() {
  if (closed()) return;
  state_ = State::kClosed;
  exchange_.reset();
  CloseSocket();
}

void Connection::Stop() {
  if (exchange_ && outbox_.empty()) {
    exchange_->Stop(outbox_);
    Flush();
  }
  Close();
}

void Connection::OnBytes(std::string_view bytes) {
  if (state_ == State::kLingering || closed()) return;
  input_ += bytes;
  OnResume();
}

void Connection::OnWritable() {
  if (!closed()) Flush();
}

void Connection::OnResume() {
  if (state_ == State::kReading || (state_ == State::kIdle && !input_.empty())) {
    ReadRequest();
  } else if (state_ == State::kExchanging) {
    Pull();
  }
}

void Connection::OnTimer() {
  if (state_ == State::kReading && request_->login) {
    ReadRequest();
  } else if (state_ == State::kReading) {
    RespondAndClose(ApiError::BadRequest("The request took too long to arrive.", 408));
  } else if (state_ == State::kAwaiting) {
    RespondAndClose(ApiError::Internal("answer a request",
                                       Error(Code::kUnavailable, "the source did not answer in time")));
  } else if (state_ == State::kExchanging &&
             (outbox_.empty() || services_.clock.Now() < exchange_->deadline())) {
    exchange_timer_ = {};
    if (!outbox_.empty()) SetExchangeTimer(exchange_->deadline());
    Pull();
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
  std::optional<ApiError> error;
  if (!request.admission) {
    error = request.reader.ReadHead(input_);
    if (const RequestHead* head = request.reader.head(); head && !error) Admit(*head);
  }
  if (request.login && !FinishLogin()) return;
  if (request.admission) {
    const bool is_call = std::holds_alternative<Call>(*request.admission);
    error = request.reader.ReadBody(input_, is_call ? &request.body : nullptr);
  }

  if (error) {
    RespondAndClose(*error);
  } else if (request.reader.done()) {
    Act();
  } else if (request.admission && !std::exchange(request.awaits_body, true)) {
    AwaitBody();
  } else if (fresh) {
    SetTimer(kHeadTimeout);
  }
}

void Connection::Admit(const RequestHead& head) {
  framing_ = head.framing;
  const Call* call = std::get_if<Call>(&request_->admission.emplace(services_.router.Admit(head)));
  if (call == nullptr) return;
  if (call->needs_token())
    request_->login.emplace(services_.authenticator, head.authorization, services_.clock.Now(),
                            MakeWakers().wake_late);
  if (call->kind == Call::Kind::kAdmin) Trust();
  // A handshake has no token, so it must not be able to make us keep a body.
  if (call->kind == Call::Kind::kWebSocket && !request_->reader.done())
    request_->admission = Reply::Of(ApiError::BadRequest("A WebSocket handshake has no body."));
}

bool Connection::FinishLogin() {
  const Time now = services_.clock.Now();
  std::optional<OrApiError<Token>> token = request_->login->Poll(now);
  if (!token) {
    SetTimer(request_->login->deadline() - now);
    return false;
  }
  request_->login.reset();
  if (const auto* refusal = std::get_if<ApiError>(&*token)) {
    request_->admission = Reply::Of(*refusal);
  } else {
    std::get<Call>(*request_->admission).token = std::get<Token>(*std::move(token));
    Trust();
  }
  return true;
}

void Connection::AwaitBody() {
  SetTimer(std::holds_alternative<Call>(*request_->admission) ? kBodyTimeout : kHeadTimeout);
  if (!request_->reader.head()->expects_continue || !framing_.chunked) return;
  outbox_.Put("HTTP/1.1 100 Continue\r\n\r\n");
  Flush();
  if (!outbox_.empty()) Close();  // The client is not reading, though it asked for this.
}

void Connection::Act() {
  const std::unique_ptr<Request> request = std::move(request_);
  input_.shrink_to_fit();
  const RequestHead& head = *request->reader.head();
  Call* call = std::get_if<Call>(&*request->admission);
  Router::Action action = call ? Router::Interpret(std::move(*call), head, std::move(request->body))
                               : std::get<Reply>(std::move(*request->admission));
  const Time now = services_.clock.Now();
  if (auto* job = std::get_if<StreamJob>(&action)) {
    StartStream(std::move(*job));
  } else if (std::holds_alternative<WebSocketJob>(action)) {
    Begin(std::make_unique<RSocketPeer>(services_, head, now, MakeWakers(), outbox_));
  } else if (const auto* wait = std::get_if<CheckpointWaitJob>(&action)) {
    Begin(std::make_unique<CheckpointWait>(*services_.sync, wait->client, framing_, now, MakeWakers()));
  } else if (const auto* wanted = std::get_if<WriteCheckpointRequest>(&action)) {
    services_.sync->issue(*wanted, [wanted = *wanted, done = AwaitReply()](const Result<uint64_t>& number) {
      done(Router::Answer(wanted, number));
    });
  } else if (auto* admin = std::get_if<AdminJob>(&action)) {
    admin->route->answer(std::move(admin->request), AwaitReply());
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
  PutReply(outbox_, reply, framing_);
  Finish();
}

void Connection::RespondAndClose(const ApiError& error) {
  request_.reset();
  framing_.keep_alive = false;
  Respond(Reply::Of(error));
}

Wakers Connection::MakeWakers() {
  return {[this] { ScheduleResume(); },
          [post = MakePost(), weak = weak_from_this()] {
            post([weak] {
              if (const std::shared_ptr<Connection> self = weak.lock()) self->ScheduleResume();
            });
          }};
}

void Connection::StartStream(StreamJob job) {
  OrApiError<std::unique_ptr<Seat>> seat = Seat::Take(services_);
  if (const auto* refusal = std::get_if<ApiError>(&seat)) {
    Respond(Reply::Of(*refusal));
    return;
  }
  Begin(std::make_unique<HttpStream>(std::get<std::unique_ptr<Seat>>(std::move(seat)), *services_.sync,
                                     std::move(job), framing_, services_.clock.Now(), MakeWakers()));
}

void Connection::Begin(std::unique_ptr<Exchange> exchange) {
  state_ = State::kExchanging;
  exchange_ = std::move(exchange);
  exchange_timer_ = {};
  const bool has_opening = !outbox_.empty();
  Pull();
  if (!has_opening) return;
  SetExchangeTimer(exchange_->due());
  Flush();
}

void Connection::Pull() {
  using Then = Exchange::Then;
  pull_due_ = true;
  if (!outbox_.empty()) return;
  const Then then = exchange_->Pull(input_, services_.clock.Now(), outbox_);
  if (exchange_->trusted()) Trust();
  pull_due_ = then == Then::kPull;
  if (then == Then::kPull || then == Then::kWait) {
    SetExchangeTimer(exchange_->due());
    Flush();
    return;
  }
  if (then == Then::kClose) framing_.keep_alive = false;
  exchange_.reset();
  Finish();
}

void Connection::SetExchangeTimer(Time due) {
  if (std::exchange(exchange_timer_, due) != due) SetTimer(due - services_.clock.Now());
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
  if (state_ == State::kExchanging) {
    SetExchangeTimer(exchange_->due());
    if (pull_due_) ScheduleResume();
  } else if (state_ == State::kFinishing && framing_.keep_alive) {
    state_ = State::kIdle;
    SetTimer(kIdleTimeout);
    if (!input_.empty()) ScheduleResume();
  } else if (state_ == State::kFinishing) {
    state_ = State::kLingering;
    input_ = {};
    EndSending();
    SetTimer(kLingerTimeout);
  }
}

}  // namespace sakia
