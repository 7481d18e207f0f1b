// Text on its way to a terminal.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace sakia {

// UTF-8 `text` with each control character (C0, DEL and C1) as `\u00XX`, which keeps compact JSON valid.
std::string Printable(std::string_view text);

// Prints "sakia: LINE" to standard error for each line of `message`.
void Tell(std::string_view message);

// What a command has to say, wherever it runs. The letters go over the control socket.
enum class Say : char { kProgress = 'p', kResult = 'r', kFailure = 'f', kSuccess = 's' };
using Listener = std::function<void(Say, const std::string&)>;
// The Listener that is this terminal: results go to standard output, and the rest to standard error.
void Print(Say kind, const std::string& text);

}  // namespace sakia
