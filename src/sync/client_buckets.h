// The buckets that one client has been told of, how far it has got in each, and which it still has to
// download.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "sync/hub.h"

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

  // Moves to the reader's view, given what has changed and, if that may differ too, the set of buckets.
  // Changes nothing if it fails.
  Result<Difference> Update(ViewReader& reader, const Changes& changes,
                            std::vector<rules::ResolvedBucket>* resolved);

  // The priority that is being downloaded. Nothing once the client has everything.
  std::optional<int> priority() const;
  // Appends some `data` lines of that priority, and returns how many ops they hold. kStale, with nothing
  // appended, if compaction has overtaken the download; a newer view then has changes to it.
  Result<size_t> Download(const View& view, std::vector<Line>& lines);

 private:
  struct Bucket {
    ListedBucket listed;
    OpId after{};
    OpId fold_removes_through{};
  };

  void RemoveAllBut(std::vector<BucketId> kept, Difference& difference);
  DataRequest RequestFor(const BucketId& id, const Bucket& bucket) const;

  Hub& hub_;
  Hub::Subscription& subscription_;
  const Encoding encoding_;
  // Good for the first checkpoint only: the client deletes the buckets that it leaves out.
  std::map<std::string, OpId> held_;
  std::map<BucketId, Bucket> buckets_;
  std::set<std::pair<int, BucketId>> unfinished_;  // By priority.
};

}  // namespace sakia
