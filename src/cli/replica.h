// A client's copy of its buckets, kept as the SDKs keep theirs. No sockets.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/json.h"
#include "base/status.h"

namespace sakia {

class Replica {
 public:
  struct Change {
    std::string table;
    std::string id;
    std::shared_ptr<const std::string> data;  // A JSON object, or null if the row is gone.
  };

  // Applies one line of a stream with raw rows, skipping kinds that it does not know. A `checkpoint_complete`
  // returns how the rows differ from those at the last one, by table and id; other lines return nothing.
  //
  // kCorrupt: a checksum does not match. kInvalid: the line breaks the protocol. Both end the replica's use.
  Result<std::optional<std::vector<Change>>> Apply(const Json& line);

  // Each bucket's name and the op id through which it is held, to reconnect with.
  std::vector<std::pair<std::string, uint64_t>> Positions() const;

 private:
  using RowKey = std::pair<std::string, std::string>;  // Table and id.

  struct Bucket {
    uint32_t announced_checksum = 0;
    int64_t priority = 0;
    uint32_t checksum = 0;
    uint64_t position = 0;
    std::set<RowKey> rows;  // Those with a live PUT here.
  };

  struct Put {
    const Bucket* bucket;
    std::string subkey;
    uint64_t op;
    std::shared_ptr<const std::string> data;
  };

  struct Row {
    std::vector<Put> live;
    std::shared_ptr<const std::string> shown;
  };

  Status Announce(const Json& checkpoint, bool is_diff);
  Status AddData(const Json& data);
  Status AddOp(Bucket& bucket, const Json& op);
  void Empty(Bucket& bucket);
  Status Verify(const Json& completion, int64_t through_priority);
  std::vector<Change> Show();

  std::optional<uint64_t> last_op_;  // Of the checkpoint last announced.
  std::map<std::string, Bucket, std::less<>> buckets_;
  std::map<RowKey, Row> rows_;
  std::set<RowKey> touched_;  // Since the last complete checkpoint.
};

}  // namespace sakia
