// One client's HTTP connection, as a state machine over a socket that something else drives.
#pragma once

#include <sys/uio.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "server/http.h"
#include "server/http_stream.h"
#include "server/request_reader.h"
#include "server/router.h"
#include "server/server.h"

namespace sakia {

// What all of a server's connections share.
struct Services {
  Hub& hub;
  IssueWriteCheckpoint issue;
  const Clock& clock;
  Router router;
  size_t max_streams;
  AnswerAdmin admin;
  std::atomic<size_t> streams = 0;
};

// Runs a task later, on a connection's own thread, or drops it if the server has gone. Safe from any thread.
using Post = std::function<void(std::function<void()>)>;

// A subclass supplies the socket and reports its events, all on one thread. Owned by a shared_ptr.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  explicit Connection(Services& services) : services_(services) {}
  virtual ~Connection() = default;

  // Releases everything, at once. Events that arrive later do nothing.
  void Close();

 protected:
  void OnOpen();
  void OnBytes(std::string_view bytes);
  void OnWritable();
  void OnTimer();
  void OnResume();

  bool closed() const { return state_ == State::kClosed; }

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

 private:
  enum class State : uint8_t {
    kIdle,       // Between requests.
    kReading,    // Within one.
    kAwaiting,   // Waiting for another thread to make the reply.
    kStreaming,  // Exactly while there is a `stream_`.
    kFinishing,  // Sending a reply's last bytes.
    kLingering,  // Discarding input until the client closes; closing first could lose it the reply.
    kClosed,
  };

  struct Request {
    RequestReader reader;
    std::optional<Router::Admission> admission;
    std::string body;
  };

  void ReadRequest();
  void AwaitBody();
  void Act(Router::Action action);
  // Returns where to hand the reply, from any thread.
  std::function<void(Reply)> AwaitReply();
  void Respond(const Reply& reply);
  void RespondAndClose(const ApiError& error);

  void StartStream(StreamJob job);
  void Pull();
  void EndStream();
  void SetStreamTimer(Time due);

  void Finish();
  void Flush();
  void OnFlushed();

  Services& services_;
  State state_ = State::kIdle;
  std::string input_;  // Received and not yet parsed.
  std::unique_ptr<Request> request_;
  Framing framing_;
  Outbox outbox_;

  std::optional<HttpStream> stream_;
  bool stream_ready_ = false;  // Whether its session may have lines.
  Time stream_timer_;
};

}  // namespace sakia
