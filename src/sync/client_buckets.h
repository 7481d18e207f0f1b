// The buckets that one client has been told of, how far it has got in each, and which it still has to
// download.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "sync/hub.h"
#include "sync/lines.h"

namespace sakia {

class ClientBuckets {
 public:
  // What a checkpoint line has to say. It lasts until the next Update.
  struct Difference {
    std::vector<const ListedBucket*> updated;
    std::vector<std::string> removed;
  };

  // Watches, through `subscription`, every bucket that it holds. `held` is where the client says that it is.
  ClientBuckets(Hub& hub, Hub::Subscription& subscription, std::vector<SyncRequest::HeldBucket> held,
                Encoding encoding);
  ~ClientBuckets();

  // Moves to the reader's view, given what has changed and which buckets the client gets there. Changes
  // nothing if it fails.
  Result<Difference> Update(ViewReader& reader, const Changes& changes, rules::Resolution& resolution);

  std::vector<const ListedBucket*> All() const;
  // Before the first Update: whether the client holds buckets, and none of them is of this config.
  bool HoldsOnlyStrangersTo(const ServedConfig& config) const;

  // The priority that is being downloaded. Nothing once the client has everything.
  std::optional<int> priority() const;
  // Appends some `data` lines of that priority, and returns how many ops they hold. kStale if compaction has
  // overtaken the download; a newer view then has changes to it.
  Result<size_t> Download(const View& view, std::vector<Line>& lines);

 private:
  struct Bucket {
    ListedBucket listed;
    OpId after{};
    OpId fold_removes_through{};
    bool live = false;        // The client has had all of it once, and now follows its changes.
    bool in_company = false;  // Another client has been at the same place in it.
  };

  // Those that it has, and that `resolution`, whose buckets are `ids`, takes away. Ascending.
  std::vector<BucketId> Lost(const rules::Resolution& resolution, std::vector<BucketId> ids) const;
  Result<std::vector<BucketSummary>> Summaries(ViewReader& reader, std::vector<BucketId>& buckets) const;
  DataRequest RequestFor(const BucketId& id, const Bucket& bucket) const;
  // Those that the bucket goes on with, if they are in memory.
  std::span<const Chunk> ChunksAtHand(const View& view, const BucketId& id, const Bucket& bucket) const;
  Status ReadAhead(const View& view);
  // The bucket's next line, or nothing if that needs the store.
  Result<std::optional<DataLine>> NextLine(const View& view, const BucketId& id, Bucket& bucket);
  Result<DataLine> ReadLine(const View& view, const BucketId& id, Bucket& bucket);
  // The same, once for all the clients that are there, and with the lines that follow.
  Result<DataLine> ReadLinesForAll(const View& view, const BucketId& id, Bucket bucket);

  Hub& hub_;
  Hub::Subscription& subscription_;
  const Encoding encoding_;
  // Good for the first checkpoint only: the client deletes the buckets that it leaves out.
  std::map<std::string, OpId> held_;
  std::map<BucketId, Bucket> buckets_;
  std::set<std::pair<int, BucketId>> unfinished_;  // By priority.
  // The last read of the store, which may fill several lines.
  std::map<BucketId, std::vector<Chunk>> read_ahead_;
};

}  // namespace sakia
