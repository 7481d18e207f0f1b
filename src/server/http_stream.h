// A sync stream as the reply to an HTTP request.
#pragma once

#include <memory>

#include "server/compression.h"
#include "server/http.h"
#include "server/sync_stream.h"

namespace sakia {

class HttpStream final : public Exchange {
 public:
  HttpStream(std::unique_ptr<Seat> seat, SyncBackend& backend, StreamJob job, const Framing& framing,
             Time now, const Wakers& wakers);

  Then Pull(std::string& input, Time now, Outbox& out) override;
  Time due() const override { return stream_.due(); }
  Time deadline() const override { return stream_.deadline(); }

 private:
  void PutLines(bool last, Outbox& out);

  const std::unique_ptr<Seat> seat_;
  const Framing framing_;
  const std::string_view coding_;
  const std::unique_ptr<Compressor> compressor_;
  SyncStream stream_;
  std::vector<Line> lines_;
  bool started_ = false;  // Whether the headers are out.
};

}  // namespace sakia
