// The bytes that a connection has yet to send.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sync/session.h"

namespace sakia {

class Outbox {
 public:
  // Copies a few bytes.
  void Put(std::string_view bytes);
  // Lines are shared, never copied.
  void Put(Line line);

  bool empty() const { return next_ == pieces_.size(); }

  // Points `vectors` at the next bytes, in order, and returns how many it used. A Put invalidates them.
  size_t Gather(std::span<iovec> vectors) const;
  void Consume(size_t bytes);

 private:
  struct Piece {
    Line line;  // Null for a part of `copied_`.
    size_t offset;
    size_t size;
  };

  std::string copied_;
  std::vector<Piece> pieces_;
  size_t next_ = 0;
};

}  // namespace sakia
