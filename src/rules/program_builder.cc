#include "rules/program_builder.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>

namespace sakia::rules {
namespace {

// The branches of a stream that have one route.
struct Shared {
  Route route;
  std::vector<Output> outputs;
};

template <typename T>
void Permute(std::vector<T>& items, const std::vector<size_t>& order) {
  std::vector<T> permuted;
  permuted.reserve(order.size());
  for (const size_t place : order) permuted.push_back(std::move(items[place]));
  items = std::move(permuted);
}

// Orders the parts of the key by the outputs alone, so that how a stream finds them has no say in the
// fingerprint.
void OrderKeys(std::vector<Route>& routes, std::vector<Output>& outputs) {
  std::vector<std::set<std::pair<Digest, std::string>>> uses(routes[0].keys.size());
  for (const Output& output : outputs) {
    Output keyless = output;
    keyless.scan.keys.clear();
    const Digest rest = SecureDigest(Render(keyless));
    for (size_t i = 0; i < uses.size(); ++i) uses[i].emplace(rest, Render(*output.scan.keys[i]));
  }
  std::vector<size_t> order(uses.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](size_t a, size_t b) { return std::tie(uses[a], a) < std::tie(uses[b], b); });
  for (Route& route : routes) Permute(route.keys, order);
  for (Output& output : outputs) Permute(output.scan.keys, order);
}

bool MayGiveSameRow(const Output& a, const Output& b) {
  const TablePattern& from_a = *a.scan.table;
  const TablePattern& from_b = *b.scan.table;
  return (a.client_table == b.client_table || a.client_table.empty() || b.client_table.empty()) &&
         (from_a.has_wildcard() || from_b.has_wildcard() ||
          (from_a.name == from_b.name && from_a.schema == from_b.schema));
}

// Sorts the outputs and drops repeats. The order of the queries is kept only where it shows: between outputs
// that may give one row different columns, of which the later wins.
void OrderOutputs(std::vector<Output>& outputs) {
  struct Entry {
    size_t place;
    Digest whole;
    Digest columns;
    size_t beaten = 0;  // The longest run of earlier outputs that it must follow.
  };
  std::vector<Entry> entries;
  std::set<Digest> seen;
  for (size_t i = outputs.size(); i-- > 0;) {
    const Digest whole = SecureDigest(Render(outputs[i]));
    if (seen.insert(whole).second) entries.push_back({i, whole, SecureDigest(Render(outputs[i].columns))});
  }
  std::ranges::reverse(entries);
  for (auto later = entries.begin(); later != entries.end(); ++later) {
    for (auto earlier = entries.begin(); earlier != later; ++earlier) {
      if (earlier->columns != later->columns &&
          MayGiveSameRow(outputs[earlier->place], outputs[later->place])) {
        later->beaten = std::max(later->beaten, earlier->beaten + 1);
      }
    }
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::tie(entry.beaten, entry.whole); });
  std::vector<size_t> order;
  std::ranges::transform(entries, std::back_inserter(order), &Entry::place);
  Permute(outputs, order);
}

}  // namespace

ProgramBuilder::ProgramBuilder(const Options& options)
    : program_(std::make_unique<Program>(Program{options})) {}

size_t ProgramBuilder::AddStream(Stream stream, std::vector<PlannedBranch> branches) {
  std::vector<Shared> groups;
  std::map<std::string, size_t> by_route;
  for (PlannedBranch& branch : branches) {
    const auto [entry, is_new] = by_route.emplace(Render(branch.route), groups.size());
    if (is_new) groups.push_back({std::move(branch.route)});
    groups[entry->second].outputs.push_back(std::move(branch.output));
  }

  for (Shared& shared : groups) shared.route.priority = stream.priority;
  StartStream(std::move(stream));
  std::set<DefinitionIndex> definitions;
  for (Shared& shared : groups) {
    definitions.insert(AddRoutes({std::move(shared.route)}, std::move(shared.outputs)));
  }
  return definitions.size();
}

void ProgramBuilder::AddBuckets(Stream stream, std::vector<Route> routes, std::vector<Output> outputs) {
  StartStream(std::move(stream));
  if (!routes.empty() && !outputs.empty()) AddRoutes(std::move(routes), std::move(outputs));
}

void ProgramBuilder::StartStream(Stream stream) {
  program_->stream_by_name.emplace(stream.name, program_->streams.size());
  program_->streams.push_back(std::move(stream));
  program_->routes.emplace_back();
}

DefinitionIndex ProgramBuilder::AddRoutes(std::vector<Route> routes, std::vector<Output> outputs) {
  OrderKeys(routes, outputs);
  OrderOutputs(outputs);
  const DefinitionIndex definition = Define(Definition::Kind::kBuckets, std::move(outputs));
  for (Route& route : routes) {
    route.definition = definition;
    for (Step& step : route.steps) {
      if (step.scan.table) step.index = Define(Definition::Kind::kIndex, {Output{step.scan}});
    }
    program_->routes.back().push_back(std::move(route));
  }
  return definition;
}

DefinitionIndex ProgramBuilder::Define(Definition::Kind kind, std::vector<Output> outputs) {
  std::string text = fmt::format("{}\n{}", kind == Definition::Kind::kIndex ? "index" : "buckets",
                                 Render(program_->options));
  for (const Output& output : outputs) text.append("\n").append(Render(output));
  const auto [entry, is_new] = by_fingerprint_.emplace(SecureDigest(text), program_->definitions.size());
  if (is_new) {
    program_->definitions.push_back({kind, program_->streams.back().name, entry->first});
    program_->outputs.push_back(std::move(outputs));
  }
  return entry->second;
}

}  // namespace sakia::rules
