// Turns SIGINT, SIGTERM and SIGUSR2 into a stop request.
#pragma once

#include <stop_token>

namespace sakia {

// Call once, before any other thread starts. A second signal, or a stop that takes 30 s, ends the process at
// once with status 1, which loses nothing that was stored.
std::stop_token StopOnSignal();

}  // namespace sakia
