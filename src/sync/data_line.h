// Stored chunks -> `data` lines, with their dead history folded.
#pragma once

#include <span>
#include <string_view>

#include "store/store.h"
#include "sync/session.h"

namespace sakia {

// Everything that decides what a `data` line may say.
struct DataRequest {
  ChunkRange range;
  // REMOVEs through this are folded too, because the client has never had their PUTs.
  OpId fold_removes_through{};
  Encoding encoding{};

  friend bool operator==(const DataRequest&, const DataRequest&) = default;
  friend size_t hash_value(const DataRequest& request) {
    return hash_value(request.range.bucket) + (Number(request.range.after) * 31) +
           Number(request.range.through);
  }
};

struct DataLine {
  Line line;
  OpId next_after{};
  size_t ops = 0;
};

// The first line for `request`, from `chunks` as Snapshot::Chunks gave them. Its MOVEs, those of the hollow
// chunks that were left out included, become one op with their summed checksum, at the last one's id and
// place.
Result<DataLine> EncodeData(std::string_view bucket_name, const DataRequest& request,
                            std::span<const Chunk> chunks);

}  // namespace sakia
