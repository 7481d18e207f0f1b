// Health checks for orchestrators, over HTTP and as files.
#pragma once

#include <atomic>
#include <filesystem>
#include <vector>

#include "admin/monitor.h"
#include "server/routes.h"

namespace sakia {

// Startup, readiness and liveness speak of the process alone, as deployments count on during a long first
// copy. /probes/sync also fails when sync is stuck. Safe to share between threads.
class Probes {
 public:
  // The references must outlive it. An empty `folder` gets no files.
  Probes(const Monitor& monitor, std::filesystem::path folder, const Clock& clock)
      : monitor_(monitor), folder_(std::move(folder)), clock_(clock), touched_at_(clock.Now()) {}

  // Call it once startup has ended, and then every few seconds, from one thread.
  void Touch();

  std::vector<OpenRoute> routes() const;

 private:
  Reply Answer(bool passes, std::string_view reason = "") const;

  const Monitor& monitor_;
  const std::filesystem::path folder_;
  const Clock& clock_;
  std::atomic<Time> touched_at_;
  bool touched_ = false;
};

}  // namespace sakia
