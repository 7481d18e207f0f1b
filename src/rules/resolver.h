// Request -> the buckets that it may sync.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "rules/plan.h"

namespace sakia::rules {

// Each text below is a JSON object.
struct Subscription {
  std::string stream;
  std::string parameters = "{}";
  std::optional<int> priority;
};

struct Request {
  std::string user_id;
  std::string claims = "{}";
  std::string parameters = "{}";
  bool include_defaults = true;
  std::vector<Subscription> subscriptions;
};

struct Limits {
  // For one read of the store, as a guard on memory. The real limit applies after duplicates are dropped.
  size_t max_lookup_rows() const { return 10 * max_lookup_results; }
  size_t max_buckets = 100'000;
  size_t max_lookup_results = 100'000;
};

// Reads parameter indexes as of one checkpoint.
class LookupReader {
 public:
  // Takes a place in `lookups`, and the RowOutput::data of a source row under that lookup.
  using Visit = std::function<Status(size_t lookup, std::string_view entry)>;

  virtual ~LookupReader() = default;

  // Visits the source rows now under each of `lookups` (a RowOutput::key), in any order.
  virtual Status Read(DefinitionIndex index, std::span<const std::string> lookups, const Visit& visit) = 0;
};

// Why a client has a bucket.
struct Reason {
  bool is_default = false;
  size_t index = 0;  // Into Resolution::streams if `is_default`, else into Request::subscriptions.

  friend auto operator<=>(const Reason&, const Reason&) = default;
};

struct ResolvedBucket {
  DefinitionIndex definition = 0;
  std::string key;              // As RowOutput::key.
  int priority = 3;             // The most urgent of its reasons.
  std::vector<Reason> reasons;  // Ascending and distinct. None if the client has lost the bucket.
};

struct SubscriptionError {
  std::optional<size_t> subscription;  // Into Request::subscriptions; nothing for the default one.
  std::string message;
};

struct ResolvedStream {
  size_t stream = 0;  // Into Plan::streams().
  std::vector<SubscriptionError> errors;
};

struct Resolution {
  std::vector<ResolvedStream> streams;  // The default and subscribed ones, in config order.
  std::vector<ResolvedBucket> buckets;  // Each once.
  // If not, it has no streams, and only the buckets that may differ from the last resolution's.
  bool whole = false;
};

// A source row's entry under a lookup has changed. Empty means none.
struct EntryChange {
  DefinitionIndex index = 0;
  std::string_view lookup;
  std::string before;
  std::string after;
};

// Resolves one request, and follows the lookups that it read at the cost of what changes. It reads each
// distinct lookup at most once, with one call per hop of a chain. After an error it is finished.
class Resolver {
 public:
  // The arguments must outlive it.
  Resolver(const Plan& plan, const Request& request, const Limits& limits, LookupReader& reader);
  ~Resolver();

  // Call once. A request value that fails to evaluate empties its branch and is listed in `errors`.
  // kLimit: found before the memory is spent; the message names the costly streams. Errors of the reader pass
  // through.
  Result<Resolution> Start();

  // `changes` are all that have come to the lookups that were read, and the reader is past them.
  // Nothing is freed, so in time this gives kLimit: start another, which finds whether a limit is truly
  // passed.
  Result<Resolution> Update(std::span<const EntryChange> changes);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::rules
