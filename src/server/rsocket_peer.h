// Sync streams over RSocket over WebSocket, one at a time, with the client's flow control.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/rsocket_frames.h"
#include "server/sync_stream.h"
#include "server/websocket.h"

namespace sakia {

class RSocketPeer final : public Exchange {
 public:
  // Puts the reply that accepts `head`, which WebSocket::Refusal has let through.
  RSocketPeer(Services& services, const RequestHead& head, Time now, Wakers wakers, Outbox& out);

  Then Pull(std::string& input, Time now, Outbox& out) override;
  void Stop(Outbox& out) override;
  Time due() const override;
  Time deadline() const override { return stream_ ? stream_->sync.deadline() : due(); }
  bool trusted() const override { return token_.has_value(); }

 private:
  struct Stream {
    SyncStream sync;
    uint32_t id;
    uint64_t credit;  // Each line costs one.
    // The last that were pulled, and how many of them are out.
    std::vector<Line> lines;
    size_t sent = 0;
  };

  void Receive(std::string& input, Time now, Outbox& out);
  void OnFrame(const rsocket::Frame& frame, Time now, Outbox& out);
  void OnSetup(const rsocket::Frame& frame, Time now, Outbox& out);
  void PollLogin(Time now, Outbox& out);
  std::optional<ApiError> Open(const rsocket::Frame& frame, Time now);
  // Whether there are more lines to send at once.
  bool Send(Time now, Outbox& out);
  void EndStream(const std::string& last_frame, Time now, Outbox& out);
  void Fail(rsocket::ErrorCode code, const ApiError& error, Outbox& out,
            WebSocket::Closing why = WebSocket::Closing::kNormal);

  Services& services_;
  const Wakers wakers_;
  WebSocket socket_;
  bool closing_ = false;

  std::string user_agent_;
  std::string metadata_type_;
  std::string data_type_;
  std::optional<Login> login_;  // While SETUP waits for keys. Later frames wait with it.
  std::optional<Token> token_;
  std::unique_ptr<Seat> seat_;
  std::unique_ptr<Stream> stream_;

  Duration lifetime_{};
  Time alive_until_;
  Time idle_until_;  // Counts while there is no stream.
};

}  // namespace sakia
