// A whole deployment on one thread, so that a seed replays exactly: the real writer, deploys, takeovers,
// write checkpoints, compactors, hubs and sessions, over a fake clock, a fake source and a store that fails.
//
// Each process takes steps, in random order. Before any call that it makes to the store it may be paused,
// while the others take a few steps or enough to outlast its leases. Any of its writes may be lost, lose its
// reply, or land in part, and then it crashes. Clients read slowly, reconnect, and hop between hubs.
//
// Not simulated: threads and sockets.
#pragma once

#include <cstdint>

namespace sakia {

// What happened, to show that the faults were met. Equal seeds give equal outcomes.
struct Outcome {
  uint64_t checkpoints = 0;  // That clients completed.
  uint64_t crashes = 0;
  uint64_t fenced_jobs = 0;
  uint64_t deploys = 0;
  uint64_t takeovers = 0;  // By a second stream.
  uint64_t write_checkpoints = 0;
  uint64_t rows_compacted = 0;
  uint64_t entries_compacted = 0;
  uint64_t digest = 0;  // Of each checkpoint's op id, in order.

  friend bool operator==(const Outcome&, const Outcome&) = default;
};

// Adds to `outcome`. Fails the running test if a client is ever wrong, or does not catch up once the faults
// end.
void Simulate(uint64_t seed, Outcome& outcome);

}  // namespace sakia
