#include "server/outbox.h"

#include <algorithm>

namespace sakia {

void Outbox::Put(std::string_view bytes) {
  if (bytes.empty()) return;
  if (empty() || pieces_.back().line) pieces_.push_back({nullptr, copied_.size(), 0});
  pieces_.back().size += bytes.size();
  copied_ += bytes;
}

void Outbox::Put(Line line) {
  const size_t size = line->size();
  if (size > 0) pieces_.push_back({std::move(line), 0, size});
}

size_t Outbox::Gather(std::span<iovec> vectors) const {
  const size_t count = std::min(vectors.size(), pieces_.size() - next_);
  for (size_t i = 0; i < count; ++i) {
    const auto& [line, offset, size] = pieces_[next_ + i];
    vectors[i] = {const_cast<char*>((line ? *line : copied_).data() + offset), size};
  }
  return count;
}

void Outbox::Consume(size_t bytes) {
  for (; bytes > 0 && bytes >= pieces_.at(next_).size; ++next_) bytes -= pieces_[next_].size;
  if (!empty()) {
    pieces_[next_].offset += bytes;
    pieces_[next_].size -= bytes;
    return;
  }
  // An idle connection keeps room for a small commit's lines, and no more.
  constexpr size_t kPiecesKept = 16;
  if (pieces_.capacity() > kPiecesKept) *this = {};
  copied_.clear();
  pieces_.clear();
  next_ = 0;
}

}  // namespace sakia
