// One client's connection, as a state machine over a socket that something else drives.
#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/exchange.h"
#include "server/request_reader.h"

namespace sakia {

// Runs a task later, on a connection's own thread, or drops it if the server has gone. Safe from any thread.
using Post = std::function<void(std::function<void()>)>;

// A subclass supplies the socket and reports its events, all on one thread. Owned by a shared_ptr.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  explicit Connection(Services& services) : services_(services) {}
  virtual ~Connection() = default;

  // Releases everything, at once. Events that arrive later do nothing.
  void Close();
  // The same, after any farewell that the socket takes without waiting.
  void Stop();

 protected:
  void OnOpen();
  void OnBytes(std::string_view bytes);
  void OnWritable();
  void OnTimer();
  void OnResume();

  bool closed() const { return state_ == State::kClosed; }
  // False while much that has been received is waiting its turn. Any event may change that.
  bool wants_input() const { return !closed() && input_.size() <= RequestReader::kMaxHeadBytes; }

  // Writes without blocking. Returns how many bytes, or nothing if the socket has failed. After a zero,
  // OnWritable follows.
  virtual std::optional<size_t> Send(std::span<iovec> pieces) = 0;
  virtual void EndSending() = 0;
  virtual void CloseSocket() = 0;
  // Replaces the earlier timer.
  virtual void SetTimer(Duration wait) = 0;
  // OnResume follows, after other connections have had a turn. Safe from any thread.
  virtual void ScheduleResume() = 0;
  virtual Post MakePost() = 0;
  // The client has shown a valid token. It may be called again.
  virtual void Trust() = 0;

 private:
  enum class State : uint8_t {
    kIdle,        // Between requests.
    kReading,     // Within one.
    kAwaiting,    // Waiting for another thread to make the reply.
    kExchanging,  // Exactly while there is an `exchange_`.
    kFinishing,   // Sending a reply's last bytes.
    kLingering,   // Discarding input until the client closes; closing first could lose it the reply.
    kClosed,
  };

  struct Request {
    RequestReader reader;
    std::optional<Router::Admission> admission;
    std::optional<Login> login;  // Until the token has been judged. The body waits for that.
    bool awaits_body = false;
    std::string body;
  };

  void ReadRequest();
  void Admit(const RequestHead& head);
  // False while it waits for keys.
  bool FinishLogin();
  void AwaitBody();
  void Act();
  // Returns where to hand the reply, from any thread.
  std::function<void(Reply)> AwaitReply();
  void Respond(const Reply& reply);
  void RespondAndClose(const ApiError& error);

  Wakers MakeWakers();
  void StartStream(StreamJob job);
  void Begin(std::unique_ptr<Exchange> exchange);
  // Now or, if the outbox is not empty, once it is.
  void Pull();
  void SetExchangeTimer(Time due);

  void Finish();
  void Flush();
  void OnFlushed();

  Services& services_;
  State state_ = State::kIdle;
  std::string input_;  // Received and not yet parsed.
  std::unique_ptr<Request> request_;
  Framing framing_;
  Outbox outbox_;

  std::unique_ptr<Exchange> exchange_;
  bool pull_due_ = false;
  Time exchange_timer_;
};

}  // namespace sakia
