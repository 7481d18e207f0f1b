// How a command reaches the process that owns a data folder: lines of text over a Unix socket in that folder.
// Only those who may write to the folder can connect.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "base/status.h"

namespace sakia {

// One thread may send while another receives.
class ControlChannel {
 public:
  // Null if no process is listening.
  static std::unique_ptr<ControlChannel> Connect(const std::filesystem::path& folder);

  explicit ControlChannel(int socket) : socket_(socket) {}
  ~ControlChannel();
  ControlChannel(const ControlChannel&) = delete;
  ControlChannel& operator=(const ControlChannel&) = delete;

  // `line` holds no line break. It is dropped if the other end has gone.
  void Send(std::string line) const;
  // Waits for a line. Nothing once either end has said that no more will come, or past a length of 4 MiB.
  std::optional<std::string> Receive();
  void EndSending() const;
  void EndReceiving() const;

 private:
  const int socket_;
  std::string received_;
};

class ControlServer {
 public:
  // Runs on a thread of its own for each connection. It should return soon after Receive gives nothing.
  using Handler = std::function<void(ControlChannel&)>;

  // Requires: this process owns `folder`.
  static Result<std::unique_ptr<ControlServer>> Start(const std::filesystem::path& folder, Handler handler);
  // Ends every channel's receiving, and waits for its handler.
  ~ControlServer();

 private:
  struct Connection {
    std::atomic<bool> finished = false;
    std::jthread thread;
  };

  ControlServer(int socket, Handler handler);
  void Accept(const std::stop_token& stop);

  const int socket_;
  const Handler handler_;
  std::jthread acceptor_;
};

}  // namespace sakia
