// Request -> the buckets that it may sync.
#pragma once

#include <cstddef>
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
  virtual ~LookupReader() = default;

  // For each of `lookups` (a RowOutput::key), the RowOutput::data of the source rows now under it, in any
  // order. The spans stay valid until Resolve returns.
  virtual Result<std::vector<std::span<const std::string>>> Read(DefinitionIndex index,
                                                                 std::span<const std::string> lookups) = 0;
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
  std::vector<Reason> reasons;  // Ascending and distinct.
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
};

// Reads each distinct lookup at most once, with one call per hop of a chain. The result depends on nothing
// but the request and those reads, so it stands until one of them changes.
//
// A request value that fails to evaluate empties its branch and is listed in `errors`.
// kLimit: found before the memory is spent; the message names the costly streams. Errors of `reader` pass
// through.
Result<Resolution> Resolve(const Plan& plan, const Request& request, const Limits& limits,
                           LookupReader& reader);

}  // namespace sakia::rules
