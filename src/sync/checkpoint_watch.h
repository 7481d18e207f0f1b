// Waits for the served checkpoint to cover a client's write checkpoint, outside any sync stream.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/status.h"
#include "store/ids.h"

namespace sakia {

class Hub;

// One thread at a time.
class CheckpointWatch {
 public:
  // The client's write checkpoint has been saved. `hub` and `wake` are as for a Session.
  CheckpointWatch(Hub& hub, const ClientId& client, std::function<void()> wake);
  ~CheckpointWatch();

  // The checkpoint's op, or nothing until after a `wake`.
  Result<std::optional<OpId>> Poll();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sakia
