#include "cli/stop_signal.h"

#include <csignal>
#include <cstdlib>
#include <thread>
#include <tuple>

namespace sakia {

std::stop_token StopOnSignal() {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGUSR2}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const std::stop_source stop;
  std::thread([signals, stop]() mutable {
    int signal = 0;
    sigwait(&signals, &signal);
    stop.request_stop();
    const timespec patience{.tv_sec = 30};
    sigtimedwait(&signals, nullptr, &patience);
    std::_Exit(1);
  }).detach();
  return stop.get_token();
}

}  // namespace sakia
