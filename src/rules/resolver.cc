// Each route of each subscription is a walk. All walks take each hop at the same time, so that an index is
// read once for the lot. A client has a bucket while some walk has its key.
#include "rules/resolver.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/bytes.h"
#include "rules/interpreter.h"
#include "rules/values.h"
#include "rules/walk.h"

namespace sakia::rules {
namespace {

// The default subscription to a stream, or one that the client asked for.
struct Subscriber {
  size_t stream;  // Into Resolution::streams.
  Reason reason;
  std::optional<int> priority;
  std::string_view parameters;
};

struct Claim {
  const Subscriber* subscriber;
  const Route* route;
  std::unique_ptr<Walk> walk;  // Null once it can never change.
};

struct Index {
  size_t width = 0;  // Values in a result.
  Lookups known;
  Dictionary<char> read;  // The keys of its first lookups, as text.
};

struct StreamCost {
  size_t buckets = 0;
  size_t results = 0;
  size_t work = 0;
};

}  // namespace

class Resolver::Impl {
 public:
  Impl(const Program& program, const Request& request, const Limits& limits, LookupReader& reader)
      : program_(program), request_(request), limits_(limits), reader_(reader) {
    // Capped first, so that a limit of SIZE_MAX does not wrap.
    const auto capped = [](size_t limit) { return std::min<size_t>(limit, UINT32_MAX / 100); };
    budget_.most = std::max(
        kLeastRequestWork, kWorkPerResult * (capped(limits.max_buckets) + capped(limits.max_lookup_results)));
  }

  Result<Resolution> Start() {
    Subscribe();
    Interpreter interpreter(program_.options);
    interpreter.SetRequest(RequestPart::kUserId, request_.user_id);
    interpreter.SetRequest(RequestPart::kClaims, request_.claims);
    interpreter.SetRequest(RequestPart::kConnection, request_.parameters);
    for (const Subscriber& subscriber : subscribers_) SAKIA_TRY(StartWalks(subscriber, interpreter));
    SAKIA_TRY(Settle());
    // So what updates leave behind is bounded, and starting again costs no more than they have.
    budget_.most = std::min(budget_.most, (2 * budget_.spent) + kLeastUpdateWork);
    return Resolution{streams_, TakeChangedBuckets(), true};
  }

  Result<Resolution> Update(std::span<const EntryChange> changes) {
    // Additions go first, so that a result which only moves between rows disturbs nothing.
    for (const EntryChange& change : changes) SAKIA_TRY(Apply(change, change.after, 1));
    for (const EntryChange& change : changes) SAKIA_TRY(Apply(change, change.before, -1));
    SAKIA_TRY(Settle());
    return Resolution{.buckets = TakeChangedBuckets()};
  }

 private:
  // Lists subscribers in the order of their reasons.
  void Subscribe() {
    std::map<size_t, size_t> places;  // From Plan::streams() to Resolution::streams.
    for (size_t i = 0; i < request_.subscriptions.size(); ++i) {
      const Subscription& subscription = request_.subscriptions[i];
      const auto found = program_.stream_by_name.find(subscription.stream);
      if (found == program_.stream_by_name.end()) continue;
      subscribers_.push_back({found->second, {false, i}, subscription.priority, subscription.parameters});
    }
    for (size_t i = 0; request_.include_defaults && i < program_.streams.size(); ++i) {
      if (program_.streams[i].auto_subscribe) subscribers_.push_back({i, {true}, std::nullopt, "{}"});
    }
    for (const Subscriber& subscriber : subscribers_) places[subscriber.stream];
    for (auto& [stream, place] : places) {
      place = streams_.size();
      streams_.push_back({stream});
    }
    for (Subscriber& subscriber : subscribers_) {
      subscriber.stream = places[subscriber.stream];
      if (subscriber.reason.is_default) subscriber.reason.index = subscriber.stream;
    }
    costs_.resize(places.size());
  }

  Status StartWalks(const Subscriber& subscriber, Interpreter& interpreter) {
    interpreter.SetRequest(RequestPart::kSubscription, subscriber.parameters);
    ResolvedStream& stream = streams_[subscriber.stream];
    const size_t errors_before = stream.errors.size();
    Workspace& workspace = interpreter.workspace();
    for (const Route& route : program_.routes[stream.stream]) {
      std::unique_ptr<Walk> walk = interpreter.Passes(route.filters) ? Build(route, interpreter) : nullptr;
      budget_.Spend(kWorkPerWalk + workspace.TakeElementCount());
      SAKIA_TRY(Charge(subscriber));
      const char* error = workspace.TakeError();
      if (error == nullptr) {
        if (walk) SAKIA_TRY(Begin({&subscriber, &route, std::move(walk)}));
      } else if (std::string_view(error) == Interpreter::kTooManyElements) {
        return Error(Code::kLimit, "stream \"{}\": {}; send smaller arrays",
                     program_.streams[stream.stream].name, error);
      } else if (std::ranges::count(std::span(stream.errors).subspan(errors_before), error,
                                    &SubscriptionError::message) == 0) {
        stream.errors.push_back(
            {subscriber.reason.is_default ? std::nullopt : std::optional(subscriber.reason.index), error});
      }
    }
    return {};
  }

  std::unique_ptr<Walk> Build(const Route& route, Interpreter& interpreter) {
    auto walk = std::make_unique<Walk>(route, budget_, claims_.size());
    for (const Route::Binding& binding : route.bindings) {
      Lookups& given = walk->NewConstant();
      AddGiven(interpreter, {&binding.value, 1}, given);
      walk->Add(given, {.values = {&binding.variable, 1}});
    }
    for (const Step& step : route.steps) {
      if (interpreter.workspace().failed()) return nullptr;
      Lookups& lookups = step.scan.table ? indexes_[step.index].known : walk->NewConstant();
      if (step.scan.table) {
        indexes_[step.index].width = step.values.size();
      } else {
        interpreter.Run(step.scan, [&] { AddGiven(interpreter, step.scan.values, lookups); });
      }
      walk->Add(lookups, {step.keys, step.values, &step.needed});
    }
    walk->Finish();
    return walk;
  }

  // Adds a result, unless one of its values matches nothing.
  void AddGiven(Interpreter& interpreter, std::span<const Expr> expressions, Lookups& given) {
    tuple_.assign(1, 0);
    for (const Expr& expression : expressions) {
      text_.clear();
      if (budget_.exhausted()) return;
      if (AppendKeyPart(text_, interpreter.Evaluate(*expression))) tuple_.push_back(values_.Add(text_).first);
      budget_.Spend(text_.size() / kBytesPerWork);
    }
    if (tuple_.size() > expressions.size()) given.Add(tuple_, 1);
  }

  Status Begin(Claim claim) {
    const std::vector<Step>& steps = claim.route->steps;
    claims_.push_back(std::move(claim));
    SAKIA_TRY(Settle(claims_.size() - 1));
    if (steps.empty() || !steps.back().scan.table) claims_.back().walk.reset();
    return {};
  }

  Status Settle() {
    while (true) {
      for (const size_t claim : std::exchange(unsettled_, {})) SAKIA_TRY(Settle(claim));
      for (auto& [id, index] : indexes_) SAKIA_TRY(ReadNewLookups(id, index));
      if (unsettled_.empty()) return {};
    }
  }

  Status Settle(size_t number) {
    const Claim& claim = claims_[number];
    StreamCost& cost = costs_[claim.subscriber->stream];
    const size_t excess = claim.walk->Settle(limits_.max_buckets);
    cost.buckets += excess;
    if (excess == 0) {
      claim.walk->TakeChanges([&](Tuple key, bool present) {
        SetClaim(number, key, present);
        return bucket_count_ <= limits_.max_buckets && !budget_.exhausted();
      });
    }
    if (excess == 0 && bucket_count_ <= limits_.max_buckets) return Charge(*claim.subscriber);
    return TooMany(fmt::format("Too many buckets: over the limit of {}", limits_.max_buckets),
                   &StreamCost::buckets);
  }

  void SetClaim(size_t claim, Tuple key, bool present) {
    tuple_.assign(1, claims_[claim].route->definition);
    tuple_.insert(tuple_.end(), key.begin(), key.end());
    const auto [bucket, is_new] = buckets_.Add(tuple_);
    if (is_new) claimants_.emplace_back();
    budget_.Spend(1 + (is_new ? TextSize(key) / kBytesPerWork : 0));

    std::vector<Id>& claimants = claimants_[bucket];
    const auto place = std::ranges::lower_bound(claimants, claim);
    if (present == (place != claimants.end() && *place == claim)) return;
    if (present) {
      costs_[claims_[claim].subscriber->stream].buckets += claimants.empty() ? 1 : 0;
      bucket_count_ += claimants.empty() ? 1 : 0;
      claimants.insert(place, claim);
    } else {
      claimants.erase(place);
      bucket_count_ -= claimants.empty() ? 1 : 0;
    }
    changed_buckets_.push_back(bucket);
  }

  std::vector<ResolvedBucket> TakeChangedBuckets() {
    std::vector<Id> changed = std::exchange(changed_buckets_, {});
    std::ranges::sort(changed);
    changed.erase(std::ranges::unique(changed).begin(), changed.end());
    std::vector<ResolvedBucket> buckets;
    buckets.reserve(changed.size());
    for (const Id id : changed) {
      ResolvedBucket& bucket =
          buckets.emplace_back(ResolvedBucket{buckets_[id].front(), KeyOf(buckets_[id].subspan(1))});
      for (const Id claim : claimants_[id]) {
        const Subscriber& subscriber = *claims_[claim].subscriber;
        const int priority = subscriber.priority.value_or(claims_[claim].route->priority);
        bucket.priority = bucket.reasons.empty() ? priority : std::min(bucket.priority, priority);
        if (bucket.reasons.empty() || bucket.reasons.back() != subscriber.reason)
          bucket.reasons.push_back(subscriber.reason);
      }
    }
    return buckets;
  }

  size_t TextSize(Tuple key) const {
    size_t size = 2 + key.size();
    for (const Id value : key) size += values_[value].size();
    return size;
  }

  std::string KeyOf(Tuple key) const {
    std::string text;
    text.reserve(TextSize(key));
    for (const Id value : key)
      text.append(1, text.empty() ? '[' : ',').append(values_[value].data(), values_[value].size());
    text += text.empty() ? "[]" : "]";
    return text;
  }

  const Subscriber& FirstToAsk(const Index& index, Id lookup) const {
    return *claims_[index.known.lookups[lookup].askers.front().first->owner()].subscriber;
  }

  Status ReadNewLookups(DefinitionIndex id, Index& index) {
    const Id first = index.read.size();
    std::vector<std::string> keys;
    for (Id lookup = first; lookup < index.known.keys.size(); ++lookup) {
      index.read.Add(keys.emplace_back(KeyOf(index.known.keys[lookup])));
      budget_.Spend(keys.back().size() / kBytesPerWork);
      SAKIA_TRY(Charge(FirstToAsk(index, lookup)));
    }
    if (keys.empty()) return {};
    SAKIA_TRY(reader_.Read(id, keys, [&](size_t lookup, std::string_view entry) {
      return AddEntry(index, first + lookup, entry, 1, [](Id) {});
    }));
    for (Id lookup = first; lookup < index.read.size(); ++lookup) {
      for (const auto& [join, row] : index.known.lookups[lookup].askers) {
        join->OnRead(row);
        unsettled_.insert(join->owner());
        SAKIA_TRY(Charge(*claims_[join->owner()].subscriber));
      }
    }
    return {};
  }

  Status Apply(const EntryChange& change, std::string_view entry, int weight) {
    if (entry.empty()) return {};
    Index& index = indexes_.at(change.index);
    const std::optional<Id> lookup = index.read.Find(change.lookup);
    SAKIA_CHECK(lookup.has_value());
    SAKIA_TRY(AddEntry(index, *lookup, entry, weight, [&](Id result) {
      budget_.Spend(1 + (entry.size() / kBytesPerWork));
      for (const auto& [join, row] : index.known.lookups[*lookup].askers) {
        join->OnResult(row, result, weight);
        unsettled_.insert(join->owner());
      }
    }));
    return Charge(FirstToAsk(index, *lookup));
  }

  // Decodes an entry as RowEvaluator wrote it, and calls `crossed` for each result that enters or leaves.
  Status AddEntry(Index& index, Id lookup, std::string_view entry, int weight, const auto& crossed) {
    ByteReader in(entry);
    uint64_t count = in.Varint();
    if (count == 0 || count > entry.size()) in.Fail();
    for (; count > 0 && in.ok() && !budget_.exhausted(); --count) {
      tuple_.assign(1, lookup);
      for (size_t i = 0; i < index.width; ++i) tuple_.push_back(values_.Add(in.Sized()).first);
      const std::optional<Id> result = index.known.Add(tuple_, weight);
      if (!result) continue;
      crossed(*result);
      costs_[FirstToAsk(index, lookup).stream].results += weight;
      result_count_ += weight;
      if (result_count_ > limits_.max_lookup_results) {
        return TooMany(
            fmt::format("Too many lookup results: over the limit of {}", limits_.max_lookup_results),
            &StreamCost::results);
      }
    }
    if (budget_.exhausted() || (in.ok() && in.empty())) return {};
    return Error(Code::kCorrupt, "a parameter index entry is damaged");
  }

  // Puts the work since the last call down to `subscriber`. The budget bounds what the two stated limits do
  // not count, such as lookups that find nothing.
  Status Charge(const Subscriber& subscriber) {
    costs_[subscriber.stream].work += budget_.spent - charged_;
    charged_ = budget_.spent;
    if (!budget_.exhausted()) return {};
    return TooMany(
        fmt::format("Too many combinations of parameters and lookup results: over {} steps", budget_.most),
        &StreamCost::work);
  }

  Status TooMany(std::string message, size_t StreamCost::* measure) const {
    constexpr size_t kListed = 5;
    std::vector<std::pair<size_t, std::string_view>> costly;
    for (size_t i = 0; i < costs_.size(); ++i) {
      if (costs_[i].*measure > 0)
        costly.emplace_back(costs_[i].*measure, program_.streams[streams_[i].stream].name);
    }
    std::ranges::sort(costly, std::greater<>());
    for (size_t i = 0; i < std::min(costly.size(), kListed); ++i) {
      message += fmt::format("{}\"{}\" ({})", i == 0 ? ". The costliest streams so far: " : ", ",
                             costly[i].second, costly[i].first);
    }
    return {Code::kLimit, message + ". Subscribe to less, group rows under fewer keys, or raise the limits"};
  }

  const Program& program_;
  const Request& request_;
  const Limits& limits_;
  LookupReader& reader_;

  std::vector<ResolvedStream> streams_;
  std::vector<Subscriber> subscribers_;
  Dictionary<char> values_;  // Spelled as in a key.
  std::map<DefinitionIndex, Index> indexes_;
  std::vector<Claim> claims_;  // In the order of their reasons.
  std::set<size_t> unsettled_;

  Dictionary<Id> buckets_;                  // A definition, then values.
  std::vector<std::vector<Id>> claimants_;  // By bucket, ascending.
  std::vector<Id> changed_buckets_;

  Budget budget_;
  size_t charged_ = 0;
  std::vector<StreamCost> costs_;  // As `streams_`.
  size_t bucket_count_ = 0;
  size_t result_count_ = 0;

  // Kept for their memory.
  std::vector<Id> tuple_;
  std::string text_;
};

Resolver::Resolver(const Plan& plan, const Request& request, const Limits& limits, LookupReader& reader)
    : impl_(std::make_unique<Impl>(plan.program(), request, limits, reader)) {}

Resolver::~Resolver() = default;

Result<Resolution> Resolver::Start() { return impl_->Start(); }

Result<Resolution> Resolver::Update(std::span<const EntryChange> changes) { return impl_->Update(changes); }

}  // namespace sakia::rules
