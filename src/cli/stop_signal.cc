#include "cli/stop_signal.h"

#include <csignal>
#include <cstdlib>
#include <thread>
#include <tuple>

namespace sakia {

std::stop_token StopOnSignal(std::function<void()> on_hangup) {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGUSR2}) sigaddset(&signals, signal);
  if (on_hangup) sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const std::stop_source stop;
  std::thread([signals, stop, on_hangup = std::move(on_hangup)]() mutable {
    for (int signal = 0; sigwait(&signals, &signal) == 0 && signal == SIGHUP;) on_hangup();
    stop.request_stop();
    sigdelset(&signals, SIGHUP);
    const timespec patience{.tv_sec = 30};
    sigtimedwait(&signals, nullptr, &patience);
    std::_Exit(1);
  }).detach();
  return stop.get_token();
}

}  // namespace sakia
