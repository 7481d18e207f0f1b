// Each route of each subscription is a walk. A walk holds what it knows as relations over separate variables,
// which are multiplied only when a lookup or the final keys need them together. All walks take each hop at
// the same time, so that an index is read once for the lot.
#include "rules/resolver.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>

#include "base/bytes.h"
#include "rules/interpreter.h"
#include "rules/relation.h"
#include "rules/values.h"

namespace sakia::rules {
namespace {

// The default subscription to a stream, or one that the client asked for.
struct Subscriber {
  size_t stream;  // Into Resolution::streams.
  Reason reason;
  std::optional<int> priority;
  std::string_view parameters;
};

struct Walk {
  const Subscriber* subscriber;
  const Route* route;
  std::vector<Relation> known;
  size_t step = 0;
  bool empty = false;

  // While a lookup is pending: the rows that give its keys, and for each distinct key, its values and lookup.
  Relation inputs;
  Relation keys;
  std::vector<Id> lookups;
};

// What has been read of one index.
struct IndexReads {
  size_t width = 0;  // Values in a result.
  Dictionary lookups;
  std::vector<std::string> unread;     // The keys of the last lookups,
  std::vector<size_t> askers;          // and the stream that first asked for each.
  Dictionary results;                  // Each is the id of a lookup, then values.
  std::vector<Id> first_result = {0};  // By lookup, with one more at the end.
};

struct StreamCost {
  size_t buckets = 0;
  size_t results = 0;
  size_t work = 0;
};

class Resolver {
 public:
  Resolver(const Program& program, const Request& request, const Limits& limits, LookupReader& reader)
      : program_(program),
        request_(request),
        limits_(limits),
        reader_(reader),
        interpreter_(program.options) {
    // Capped first, so that a limit of SIZE_MAX does not wrap.
    const auto capped = [](size_t limit) { return std::min<size_t>(limit, UINT32_MAX / 100); };
    max_work_ = std::max(kLeastRequestWork,
                         kWorkPerResult * (capped(limits.max_buckets) + capped(limits.max_lookup_results)));
  }

  Result<Resolution> Run() && {
    Subscribe();
    interpreter_.SetRequest(RequestPart::kUserId, request_.user_id);
    interpreter_.SetRequest(RequestPart::kClaims, request_.claims);
    interpreter_.SetRequest(RequestPart::kConnection, request_.parameters);
    for (const Subscriber& subscriber : subscribers_) SAKIA_TRY(StartWalks(subscriber));

    const auto pending = [](const Walk& walk) { return !walk.empty && walk.step < walk.route->steps.size(); };
    while (std::ranges::any_of(walks_, pending)) {
      for (Walk& walk : walks_) SAKIA_TRY(pending(walk) ? Ask(walk) : Status());
      for (auto& [index, reads] : indexes_) SAKIA_TRY(Read(index, reads));
      for (Walk& walk : walks_) SAKIA_TRY(pending(walk) ? Advance(walk) : Status());
    }
    for (Walk& walk : walks_) SAKIA_TRY(walk.empty ? Status() : AddBuckets(walk));
    return std::move(resolution_);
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
      place = resolution_.streams.size();
      resolution_.streams.push_back({stream});
    }
    for (Subscriber& subscriber : subscribers_) {
      subscriber.stream = places[subscriber.stream];
      if (subscriber.reason.is_default) subscriber.reason.index = subscriber.stream;
    }
    costs_.resize(places.size());
  }

  Status StartWalks(const Subscriber& subscriber) {
    interpreter_.SetRequest(RequestPart::kSubscription, subscriber.parameters);
    ResolvedStream& stream = resolution_.streams[subscriber.stream];
    const size_t errors_before = stream.errors.size();
    Workspace& workspace = interpreter_.workspace();
    for (const Route& route : program_.routes[stream.stream]) {
      Walk walk{&subscriber, &route};
      SAKIA_TRY(Start(walk));
      SAKIA_TRY(Spend(walk, kWorkPerWalk + workspace.TakeElementCount()));
      const char* error = workspace.TakeError();
      if (error == nullptr) {
        if (!walk.empty) walks_.push_back(std::move(walk));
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

  // Does all that needs only the request.
  Status Start(Walk& walk) {
    const Route& route = *walk.route;
    walk.empty = !interpreter_.Passes(route.filters);
    if (walk.empty) return {};
    for (const Route::Binding& binding : route.bindings) {
      Relation relation{{binding.variable}};
      SAKIA_TRY(AppendValues(walk, {&binding.value, 1}, relation));
      SAKIA_TRY(Learn(walk, std::move(relation), nullptr));
    }
    for (; walk.step < route.steps.size() && !route.steps[walk.step].scan.table; ++walk.step) {
      const Step& step = route.steps[walk.step];
      Relation relation{step.values};
      Status status;
      interpreter_.Run(step.scan, [&] {
        if (status.ok()) status = AppendValues(walk, step.scan.values, relation);
      });
      SAKIA_TRY(status);
      if (interpreter_.workspace().failed()) break;
      SAKIA_TRY(Learn(walk, MergeRepeatedVariables(Distinct(std::move(relation))), &step));
    }
    return {};
  }

  // Adds a row, unless one of its values matches nothing.
  Status AppendValues(const Walk& walk, std::span<const Expr> expressions, Relation& relation) {
    tuple_.clear();
    size_t bytes = 0;
    for (const Expr& expression : expressions) {
      text_.clear();
      if (AppendKeyPart(text_, interpreter_.Evaluate(*expression)))
        tuple_.push_back(values_.Add(text_).first);
      bytes += text_.size();
    }
    if (tuple_.size() == expressions.size()) relation.Append(tuple_);
    return Spend(walk, bytes / kBytesPerWork);
  }

  // Joins `relation` with all that shares a variable with it. After a `step`, forgets what is no longer
  // needed.
  Status Learn(Walk& walk, Relation relation, const Step* step) {
    const std::vector<Variable> variables = relation.variables;
    SAKIA_ASSIGN(relation, Take(walk, variables, std::move(relation)));
    if (step != nullptr) relation = Project(std::move(relation), step->needed);
    walk.empty = walk.empty || relation.rows == 0;
    if (!relation.variables.empty()) walk.known.push_back(std::move(relation));
    return {};
  }

  static bool HasAny(const Relation& relation, std::span<const Variable> variables) {
    return std::ranges::any_of(variables, [&](Variable variable) { return relation.Has(variable); });
  }

  // Removes from the walk the relations that have any of `variables`, and returns their join with `joined`.
  Result<Relation> Take(Walk& walk, std::span<const Variable> variables, Relation joined = {.rows = 1}) {
    for (auto relation = walk.known.begin(); relation != walk.known.end();) {
      if (!HasAny(*relation, variables)) {
        ++relation;
        continue;
      }
      SAKIA_ASSIGN(joined, Combine(walk, joined, std::move(*relation)));
      relation = walk.known.erase(relation);
    }
    return joined;
  }

  Result<Relation> Combine(const Walk& walk, const Relation& a, Relation b) {
    if (a.variables.empty() && a.rows == 1) return b;
    std::optional<Relation> joined = Join(a, b, max_work_ - work_);
    SAKIA_TRY(Spend(walk, joined ? joined->rows : max_work_ + 1));
    return *std::move(joined);
  }

  // The rows in the product of the relations that have any of `variables`, or about SIZE_MAX.
  static size_t ProductSize(const Walk& walk, std::span<const Variable> variables, size_t size = 1) {
    for (const Relation& relation : walk.known) {
      if (HasAny(relation, variables) && __builtin_mul_overflow(size, relation.rows, &size))
        return SIZE_MAX / 2;
    }
    return std::min(size, SIZE_MAX / 2);
  }

  std::string KeyOf(Tuple values) const {
    size_t size = 2 + values.size();
    for (const Id value : values) size += values_[value].size();
    std::string key;
    key.reserve(size);
    for (const Id value : values) key.append(1, key.empty() ? '[' : ',').append(values_[value]);
    key += key.empty() ? "[]" : "]";
    return key;
  }

  // Notes the lookups of the walk's next step.
  Status Ask(Walk& walk) {
    const Step& step = walk.route->steps[walk.step];
    IndexReads& reads = indexes_[step.index];
    reads.width = step.values.size();
    SAKIA_ASSIGN(walk.inputs, Take(walk, step.keys));
    Relation keys{step.keys};
    Picker key_of(walk.inputs, step.keys);
    for (size_t row = 0; row < walk.inputs.rows; ++row) keys.Append(key_of(row));
    walk.keys = Distinct(std::move(keys));

    walk.lookups.clear();
    for (size_t row = 0; row < walk.keys.rows; ++row) {
      const auto [lookup, is_new] = reads.lookups.Add(BytesOf(walk.keys.row(row)));
      walk.lookups.push_back(lookup);
      if (is_new) {
        reads.unread.push_back(KeyOf(walk.keys.row(row)));
        reads.askers.push_back(walk.subscriber->stream);
      }
      SAKIA_TRY(Spend(walk, is_new ? kWorkPerLookup + (reads.unread.back().size() / kBytesPerWork) : 1));
    }
    return {};
  }

  Status Read(DefinitionIndex index, IndexReads& reads) {
    if (reads.unread.empty()) return {};
    SAKIA_ASSIGN(const auto answers, reader_.Read(index, reads.unread));
    SAKIA_CHECK(answers.size() == reads.unread.size());
    for (size_t i = 0; i < answers.size(); ++i) {
      for (const std::string& entry : answers[i])
        SAKIA_TRY(AddResults(entry, reads, costs_[reads.askers[i]]));
      reads.first_result.push_back(static_cast<Id>(reads.results.size()));
    }
    reads.unread.clear();
    reads.askers.clear();
    return {};
  }

  // Decodes an entry, as RowEvaluator wrote it, of the first lookup that has no results yet.
  Status AddResults(std::string_view entry, IndexReads& reads, StreamCost& cost) {
    ByteReader in(entry);
    uint64_t count = in.Varint();
    if (count == 0 || count > entry.size()) in.Fail();
    for (; count > 0 && in.ok(); --count) {
      tuple_.assign(1, static_cast<Id>(reads.first_result.size() - 1));
      for (size_t i = 0; i < reads.width; ++i) tuple_.push_back(values_.Add(in.Sized()).first);
      if (!reads.results.Add(BytesOf(tuple_)).second) continue;
      ++cost.results;
      if (++results_ > limits_.max_lookup_results) {
        return TooMany(
            fmt::format("Too many lookup results: over the limit of {}", limits_.max_lookup_results),
            &StreamCost::results);
      }
    }
    return in.ok() && in.empty() ? Status() : Error(Code::kCorrupt, "a parameter index entry is damaged");
  }

  // Joins the walk with the results of its lookups.
  Status Advance(Walk& walk) {
    const Step& step = walk.route->steps[walk.step++];
    const IndexReads& reads = indexes_[step.index];
    size_t results = 0;
    for (const Id lookup : walk.lookups)
      results += reads.first_result[lookup + 1] - reads.first_result[lookup];

    // Many subscriptions may each check one value against a long list. That must not cost the list each time.
    const bool only_checks = std::ranges::all_of(step.values, [&](Variable variable) {
      return walk.inputs.Has(variable) ||
             std::ranges::any_of(walk.known, [&](const Relation& known) { return known.Has(variable); });
    });
    if (only_checks && ProductSize(walk, step.values, walk.inputs.rows) < results)
      return Check(walk, step, reads);

    SAKIA_TRY(Spend(walk, results));
    Relation found{step.keys};
    found.variables.insert(found.variables.end(), step.values.begin(), step.values.end());
    found.cells.reserve(results * found.variables.size());
    for (size_t row = 0; row < walk.lookups.size(); ++row) {
      for (Id result = reads.first_result[walk.lookups[row]];
           result < reads.first_result[walk.lookups[row] + 1]; ++result) {
        found.Append(walk.keys.row(row));
        for (size_t i = 1; i <= reads.width; ++i) {
          std::memcpy(&found.cells.emplace_back(), &reads.results[result][i * sizeof(Id)], sizeof(Id));
        }
      }
    }
    // Inputs that hold nothing but the keys add nothing to the results.
    const auto is_key = [&](Variable variable) { return walk.keys.Has(variable); };
    if (!std::ranges::all_of(walk.inputs.variables, is_key)) walk.known.push_back(std::move(walk.inputs));
    return Learn(walk, MergeRepeatedVariables(std::move(found)), &step);
  }

  // Advance, for a step whose values the walk already has: keeps the rows that are among the results.
  Status Check(Walk& walk, const Step& step, const IndexReads& reads) {
    SAKIA_ASSIGN(const Relation candidates, Take(walk, step.values, std::move(walk.inputs)));
    Relation confirmed{candidates.variables};
    Picker key_of(candidates, step.keys);
    Picker values_of(candidates, step.values);
    for (size_t row = 0; row < candidates.rows; ++row) {
      tuple_.assign(1, *reads.lookups.Find(BytesOf(key_of(row))));
      std::ranges::copy(values_of(row), std::back_inserter(tuple_));
      if (reads.results.Find(BytesOf(tuple_))) confirmed.Append(candidates.row(row));
    }
    return Learn(walk, std::move(confirmed), &step);
  }

  Status AddBuckets(Walk& walk) {
    const Route& route = *walk.route;
    const Subscriber& subscriber = *walk.subscriber;
    const int priority = subscriber.priority.value_or(route.priority);
    StreamCost& cost = costs_[subscriber.stream];
    const auto too_many = [&] {
      return TooMany(fmt::format("Too many buckets: over the limit of {}", limits_.max_buckets),
                     &StreamCost::buckets);
    };
    // Only the keys' variables are left, so each row of the product is a bucket.
    if (const size_t count = ProductSize(walk, route.keys); count > limits_.max_buckets) {
      cost.buckets += count;
      return too_many();
    }
    SAKIA_ASSIGN(const Relation rows, Take(walk, route.keys));
    SAKIA_TRY(Spend(walk, rows.rows));
    Picker key_of(rows, route.keys);
    for (size_t row = 0; row < rows.rows; ++row) {
      const Tuple key = key_of(row);
      tuple_.assign(1, route.definition);
      tuple_.insert(tuple_.end(), key.begin(), key.end());
      const auto [place, is_new] = buckets_.Add(BytesOf(tuple_));
      if (is_new) {
        ++cost.buckets;
        if (place >= limits_.max_buckets) return too_many();
        resolution_.buckets.push_back({route.definition, KeyOf(key), priority});
        SAKIA_TRY(Spend(walk, resolution_.buckets.back().key.size() / kBytesPerWork));
      }
      ResolvedBucket& bucket = resolution_.buckets[place];
      bucket.priority = std::min(bucket.priority, priority);
      if (bucket.reasons.empty() || bucket.reasons.back() != subscriber.reason)
        bucket.reasons.push_back(subscriber.reason);
    }
    return {};
  }

  // Bounds the time and memory of what the two stated limits do not count, such as lookups that find nothing.
  Status Spend(const Walk& walk, size_t work) {
    costs_[walk.subscriber->stream].work += work;
    work_ += work;
    if (work_ <= max_work_) return {};
    return TooMany(
        fmt::format("Too many combinations of parameters and lookup results: over {} steps", max_work_),
        &StreamCost::work);
  }

  Status TooMany(std::string message, size_t StreamCost::* measure) const {
    constexpr size_t kListed = 5;
    std::vector<std::pair<size_t, std::string_view>> costly;
    for (size_t i = 0; i < costs_.size(); ++i) {
      if (costs_[i].*measure > 0)
        costly.emplace_back(costs_[i].*measure, program_.streams[resolution_.streams[i].stream].name);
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
  Interpreter interpreter_;

  std::vector<Subscriber> subscribers_;
  std::vector<Walk> walks_;
  Dictionary values_;  // Spelled as in a key.
  std::map<DefinitionIndex, IndexReads> indexes_;
  Dictionary buckets_;  // A definition, then values. Numbered as in the resolution.
  Resolution resolution_;

  std::vector<StreamCost> costs_;  // As Resolution::streams.
  size_t results_ = 0;
  size_t work_ = 0;
  size_t max_work_ = 0;

  // Kept for their memory.
  std::vector<Id> tuple_;
  std::string text_;
};

}  // namespace

Result<Resolution> Resolve(const Plan& plan, const Request& request, const Limits& limits,
                           LookupReader& reader) {
  return Resolver(plan.program(), request, limits, reader).Run();
}

}  // namespace sakia::rules
