#include "admin/explanation.h"

#include <algorithm>
#include <map>

#include "base/human.h"
#include "server/jwt.h"
#include "server/request_body.h"
#include "store/bucket_name.h"
#include "sync/view.h"

namespace sakia {
namespace {

struct ExplainOptions {
  rules::Limits limits;
  size_t most_listed = 0;  // Of each stream's lookups, and of its buckets.
};

struct Finding {
  std::string text;
  uint64_t rows = 0;
};

class Explainer final : private rules::LookupReader {
 public:
  Explainer(Snapshot& snapshot, const ServedConfig& config, OpId checkpoint, const ExplainOptions& options)
      : snapshot_(snapshot), config_(config), checkpoint_(checkpoint), options_(options) {}

  Result<std::vector<std::string>> Run(const rules::Request& request) && {
    rules::Request one = request;
    one.include_defaults = false;
    for (const rules::Stream& stream : config_.plan->streams()) {
      if (!stream.auto_subscribe || !request.include_defaults) continue;
      one.subscriptions = {{stream.name}};
      SAKIA_TRY(Add(fmt::format("stream {}, by default", stream.name), one));
    }
    for (const rules::Subscription& subscription : request.subscriptions) {
      one.subscriptions = {subscription};
      SAKIA_TRY(Add(fmt::format("stream {}, with {}", subscription.stream, subscription.parameters), one));
    }

    uint64_t rows = 0;
    for (const auto& [bucket, count] : all_buckets_) rows += count;
    lines_.push_back(fmt::format("in all: {} of {} allowed, {}", Plural(all_buckets_.size(), "bucket"),
                                 options_.limits.max_buckets, Plural(rows, "row")));
    return std::move(lines_);
  }

 private:
  Status Add(std::string_view title, const rules::Request& request) {
    lookups_.clear();

    const Result<rules::Resolution> resolution =
        rules::Resolver(*config_.plan, request, options_.limits, *this).Start();
    if (resolution.status().code() == Code::kLimit) {
      lines_.push_back(fmt::format("{}: refused: {}", title, resolution.status().message()));
      return {};
    }
    SAKIA_TRY(resolution.status());
    if (resolution->streams.empty()) {
      lines_.push_back(fmt::format("{}: the sync config has no such stream", title));
      return {};
    }

    std::vector<BucketId> ids;
    for (const rules::ResolvedBucket& bucket : resolution->buckets)
      ids.push_back(BucketId::Of(config_.definitions[bucket.definition].id, bucket.key));
    SAKIA_ASSIGN(const std::vector<BucketHead> heads, snapshot_.Heads(ids));
    std::vector<Finding> buckets;
    uint64_t rows = 0;
    for (size_t i = 0; i < ids.size(); ++i) {
      const rules::ResolvedBucket& bucket = resolution->buckets[i];
      buckets.push_back(
          {BucketName(config_.definitions[bucket.definition], bucket.key), heads[i].live_rows()});
      rows += all_buckets_[ids[i]] = heads[i].live_rows();
    }

    lines_.push_back(fmt::format("{}: {}, {}", title, Plural(ids.size(), "bucket"), Plural(rows, "row")));
    for (const rules::SubscriptionError& error : resolution->streams.front().errors)
      lines_.push_back("  error: " + error.message);
    List("lookup", std::move(lookups_));
    List("bucket", std::move(buckets));
    return {};
  }

  void List(std::string_view noun, std::vector<Finding> findings) {
    std::ranges::sort(findings, [](const Finding& a, const Finding& b) {
      return std::tie(b.rows, a.text) < std::tie(a.rows, b.text);
    });
    const size_t listed = std::min(findings.size(), options_.most_listed);
    for (const Finding& finding : std::span(findings).first(listed))
      lines_.push_back(fmt::format("  {} {}: {}", noun, finding.text, Plural(finding.rows, "row")));
    if (listed < findings.size())
      lines_.push_back("  and " + Plural(findings.size() - listed, fmt::format("more {}", noun)));
  }

  Status Read(rules::DefinitionIndex index, std::span<const std::string> keys, const Visit& visit) override {
    std::vector<LookupQuery> queries;
    for (const std::string& key : keys) queries.push_back({LookupId::Of(config_.definitions[index].id, key)});
    SAKIA_ASSIGN(const auto rows, snapshot_.Lookups(queries, checkpoint_, options_.limits.max_lookup_rows()));
    for (size_t i = 0; i < keys.size(); ++i) {
      lookups_.push_back(
          {fmt::format("in {} by {}", config_.plan->TableOfIndex(index), keys[i]), rows[i].size()});
      for (const LookupRow& row : rows[i]) SAKIA_TRY(visit(i, row.values));
    }
    return {};
  }

  Snapshot& snapshot_;
  const ServedConfig& config_;
  const OpId checkpoint_;
  const ExplainOptions& options_;
  std::vector<std::string> lines_;
  std::map<BucketId, uint64_t> all_buckets_;
  // Of one stream.
  std::vector<Finding> lookups_;
};

}  // namespace

Result<std::vector<std::string>> Explain(Store& store, const Json& question, std::string_view default_schema,
                                         const rules::Limits& limits) {
  SAKIA_ASSIGN(SyncRequest request, ParseSyncRequest(question.Dump()));
  const Json* claims = question.Find("claims");
  if (!claims || !claims->Find("sub"))
    return Error(Code::kInvalid, "`claims` must be an object with a `sub`");
  request.rules.user_id = UserIdOf(*claims->Find("sub"));
  request.rules.claims = claims->Dump();
  const ExplainOptions options{limits, question.IsTrue("all") ? SIZE_MAX : 10};
  SAKIA_ASSIGN(const auto snapshot, store.Read());
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, snapshot->Streams());
  const StreamRecord* serving = ServingStream(streams);
  if (serving == nullptr) {
    return Error(Code::kStale,
                 "no sync config is being served. Run `sakia start`, and let its first copy end.");
  }
  SAKIA_ASSIGN(const auto config,
               ServedConfig::Load(*snapshot, serving->id, *serving->active, default_schema));
  return Explainer(*snapshot, *config, serving->checkpoint.op, options).Run(request.rules);
}

}  // namespace sakia
