// One client's sync stream, as a state machine that turns stored checkpoints into protocol lines. No sockets.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "rules/resolver.h"
#include "store/ids.h"

namespace sakia {

class Hub;

enum class Encoding : uint8_t {
  kJsonRawRows,     // NDJSON, with each row as a JSON string.
  kJsonNestedRows,  // NDJSON, with each row as an object.
  kBson,            // Documents back to back, with each row as a JSON string.
};

struct SyncRequest {
  struct HeldBucket {
    std::string name;
    OpId after{};
  };

  rules::Request rules;
  std::string client_id;
  std::vector<HeldBucket> buckets;
  Encoding encoding = Encoding::kJsonRawRows;
  // For the log only.
  std::string user_agent;
  std::string app_metadata;
};

// One encoded line, with its terminator. Many connections may share it.
using Line = std::shared_ptr<const std::string>;

// The transport pulls lines when its socket has room. Between pulls a session holds no snapshot, lock or
// queue, so a client that stops reading costs nobody else anything. One thread at a time.
class Session {
 public:
  enum class Step : uint8_t {
    kMore,      // Call Next again once these lines are sent.
    kIdle,      // Call Next again after a `wake` that came during or after this call.
    kEnded,     // Another stream has taken over. End the stream cleanly, and the client reconnects.
    kNoConfig,  // No config is active yet. Comes from the first call only, with no lines.
    // The client has synced with another server, and has no write checkpoint here, so it may be waiting for
    // one that the other issued. Give it a higher one, then call Next again. At most once, before any line.
    kNewcomer,
  };

  // `wake` runs on any thread, perhaps inside Next, with the hub locked: it should only schedule work. It
  // does not run once the destructor has returned. `hub` must outlive the session.
  Session(Hub& hub, SyncRequest request, std::function<void()> wake);
  ~Session();

  // Appends the next lines, a few hundred KiB at most unless one row or checkpoint is larger. Reads the
  // store, but waits for nothing else. After an error the session is finished; kLimit means too many buckets
  // or lookups.
  Result<Step> Next(std::vector<Line>& lines);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia
