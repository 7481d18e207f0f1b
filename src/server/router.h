// Decides what a request means. No sockets.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "server/jwt.h"
#include "server/routes.h"
#include "sync/session.h"

namespace sakia {

inline constexpr std::string_view kJsonStreamType = "application/x-ndjson";
inline constexpr std::string_view kBsonStreamType = "application/vnd.powersync.bson-stream";

// A request that is worth reading to its end.
struct Call {
  enum class Kind : uint8_t {
    kStream,
    kWriteCheckpoint,
    kCheckpointRequest,
    kCheckpointWait,
    kWebSocket,
    kAdmin
  };

  bool needs_token() const { return kind != Kind::kWebSocket && kind != Kind::kAdmin; }

  Kind kind{};
  const AdminRoute* admin = nullptr;
  Token token;  // For the caller to fill.
};

struct StreamJob {
  SyncRequest request;
  Token token;
  std::string_view coding;  // A literal, for Compressor::For.
};

struct AdminJob {
  const AdminRoute* route;
  AdminRequest request;
};

struct CheckpointWaitJob {
  ClientId client;
};

struct WebSocketJob {};

// Safe to share between threads.
class Router {
 public:
  using Admission = std::variant<Reply, Call>;
  using Action =
      std::variant<Reply, StreamJob, WriteCheckpointRequest, CheckpointWaitJob, WebSocketJob, AdminJob>;

  // `routes` must outlive it.
  Router(const Routes& routes, std::span<const std::string> admin_tokens);

  // Looks at the headers alone, so that no stranger's body is ever kept or parsed.
  Admission Admit(const RequestHead& head) const;

  static Action Interpret(Call call, const RequestHead& head, std::string body);

  static Reply Answer(const WriteCheckpointRequest& request, const Result<uint64_t>& number);

 private:
  Admission AdmitAdmin(const AdminRoute& route, const RequestHead& head) const;

  const Routes& routes_;
  // Digests of the headers that are let in, so that the time of a comparison tells nothing of a token.
  std::set<Digest> admin_headers_;
};

}  // namespace sakia
