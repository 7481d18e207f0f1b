// Turns SIGINT, SIGTERM and SIGUSR2 into a stop request.
#pragma once

#include <functional>
#include <stop_token>

namespace sakia {

// Call once, before any other thread starts. A second signal, or a stop that takes 30 s, ends the process at
// once with status 1, which loses nothing that was stored.
// `on_hangup` runs, on a thread that is never joined, for each SIGHUP before the stop.
std::stop_token StopOnSignal(std::function<void()> on_hangup = {});

}  // namespace sakia
