#include "rules/chain.h"

#include <algorithm>
#include <climits>
#include <deque>
#include <tuple>

namespace sakia::rules {
namespace {

// By canonical text, so sorted and distinct.
using ExprSet = std::map<std::string, Expr>;

struct Participant;

// An expression over one source that is a side of some match.
struct Port {
  Participant* owner = nullptr;
  Expr value;
  std::vector<Port*> matched;
  ExprSet request_values;  // That it is matched with.
  size_t group = 0;        // Ports that must be equal are in one group.
};

// A source other than the request.
struct Participant {
  Scan scan;                        // Without keys or values.
  std::map<int, int> array_places;  // From places in FlatQuery::items.
  std::map<std::string, Port> ports;
  int distance = INT_MAX;  // In matches, from the synced table. A gate is not connected to it.
  std::string signature;
  bool placed = false;
};

struct Group {
  ExprSet request_values;
  std::string synced_keys;  // Its ports on the synced table, to break ties.
  bool known = false;       // After the steps so far.
  std::optional<Variable> variable;
};

class ChainPlanner {
 public:
  ChainPlanner(const FlatQuery& query, const Branch& branch) : query_(query), branch_(branch) {}

  PlannedBranch Run() {
    AddParticipants();
    AddPorts();
    GroupPorts();
    Participant& synced = participants_[query_.synced];
    MeasureFrom(synced);
    while (AddStep()) {
    }

    PlannedBranch planned{.output = {synced.scan}};
    AddKeys(synced, planned.output.scan);
    const Item& item = query_.items[query_.synced];
    planned.output.client_table =
        item.alias.empty() && !item.table->name.ends_with('%') ? item.table->name : item.alias;
    planned.output.columns = query_.columns;

    if (const auto found = branch_.filters.find(kRequest); found != branch_.filters.end()) {
      ExprSet filters;
      for (const Expr& filter : found->second) filters.emplace(Render(*filter), filter);
      for (const auto& [text, filter] : filters) route_.filters.push_back(filter);
    }
    std::map<Variable, const Group*> by_variable;
    for (const Group& group : groups_) by_variable[*group.variable] = &group;
    for (const auto& [variable, group] : by_variable) {
      for (const auto& [text, value] : group->request_values) route_.bindings.push_back({variable, value});
    }
    MarkNeeded();
    planned.route = std::move(route_);
    return planned;
  }

 private:
  void AddParticipants() {
    std::map<Source, std::vector<Expr>> mentions = branch_.filters;
    for (const std::array<Side, 2>& match : branch_.matches) {
      for (const Side& side : match) mentions[side.source].push_back(side.value);
    }
    mentions[query_.synced];
    mentions.erase(kRequest);

    for (const auto& [source, expressions] : mentions) {
      Participant& participant = participants_[source];
      participant.scan.table = query_.items[source].table;
      std::set<int> arrays;
      for (const Expr& expression : expressions) FindArrays(*expression, arrays);
      AddArrays(participant, arrays);
      const auto filters = branch_.filters.find(source);
      AddFilters(participant, filters == branch_.filters.end() ? std::vector<Expr>() : filters->second);
    }
  }

  void FindArrays(const Expression& expression, std::set<int>& items) const {
    Visit(expression, [&](const Expression& node) {
      if (node.is_element() && items.insert(node.place).second)
        FindArrays(*query_.items[node.place].array, items);
    });
  }

  // In rounds, so that each comes after those whose elements it reads.
  void AddArrays(Participant& participant, std::set<int> waiting) const {
    while (!waiting.empty()) {
      std::set<std::pair<std::string, int>> ready;
      for (const int item : waiting) {
        bool blocked = false;
        Visit(*query_.items[item].array, [&](const Expression& node) {
          blocked = blocked || (node.is_element() && waiting.contains(node.place));
        });
        if (!blocked) ready.emplace(Render(*Localize(participant, query_.items[item].array)), item);
      }
      for (const auto& [text, item] : ready) {
        participant.array_places[item] = static_cast<int>(participant.scan.arrays.size());
        participant.scan.arrays.push_back(Localize(participant, query_.items[item].array));
        waiting.erase(item);
      }
    }
  }

  static Expr Localize(const Participant& participant, const Expr& expression) {
    return Rewrite(expression, [&](Expression& node) {
      node.place = node.is_element() ? participant.array_places.at(node.place) : 0;
    });
  }

  static void AddFilters(Participant& participant, const std::vector<Expr>& filters) {
    ExprSet local;
    for (const Expr& filter : filters) {
      const Expr value = Localize(participant, filter);
      local.emplace(Render(*value), value);
    }
    participant.scan.filters.resize(participant.scan.arrays.size() + 1);
    for (const auto& [text, filter] : local) {
      int depth = 0;
      Visit(*filter,
            [&](const Expression& node) { depth = std::max(depth, node.is_element() ? node.place + 1 : 0); });
      participant.scan.filters[depth].push_back(filter);
    }
  }

  Port& PortOf(const Side& side) {
    Participant& participant = participants_[side.source];
    const Expr value = Localize(participant, side.value);
    return participant.ports.try_emplace(Render(*value), Port{&participant, value}).first->second;
  }

  void AddPorts() {
    for (std::array<Side, 2> match : branch_.matches) {
      if (match[0].source == kRequest) std::swap(match[0], match[1]);
      Port& port = PortOf(match[0]);
      if (match[1].source == kRequest) {
        port.request_values.emplace(Render(*match[1].value), match[1].value);
        continue;
      }
      Port& other = PortOf(match[1]);
      port.matched.push_back(&other);
      other.matched.push_back(&port);
    }
  }

  void GroupPorts() {
    std::set<const Port*> seen;
    for (auto& [source, participant] : participants_) {
      participant.signature = Render(participant.scan);
      for (auto& [text, port] : participant.ports) {
        if (!seen.contains(&port)) groups_.emplace_back();
        for (std::vector<Port*> pending = {&port}; !pending.empty();) {
          Port* const next = pending.back();
          pending.pop_back();
          if (!seen.insert(next).second) continue;
          next->group = groups_.size() - 1;
          groups_.back().request_values.insert(next->request_values.begin(), next->request_values.end());
          groups_.back().known = !groups_.back().request_values.empty();
          pending.insert(pending.end(), next->matched.begin(), next->matched.end());
        }
        participant.signature += text;
        for (const auto& [request_text, value] : port.request_values) participant.signature += request_text;
        if (source == query_.synced) groups_[port.group].synced_keys += text;
      }
    }
    for (auto& [source, participant] : participants_) {
      for (const auto& [text, port] : participant.ports)
        participant.signature += groups_[port.group].synced_keys;
    }
  }

  static void MeasureFrom(Participant& synced) {
    synced.distance = 0;
    for (std::deque<Participant*> queue = {&synced}; !queue.empty(); queue.pop_front()) {
      for (const auto& [text, port] : queue.front()->ports) {
        for (const Port* other : port.matched) {
          if (other->owner->distance != INT_MAX) continue;
          other->owner->distance = queue.front()->distance + 1;
          queue.push_back(other->owner);
        }
      }
    }
  }

  // Where a step's keys come from, best first. A table is keyed by its own matches if it can be, so that
  // queries share its index; by a value that it must equal anyway if it has none; and read whole otherwise.
  enum Reach : uint8_t { kUnstored, kMatched, kImplied, kKeyless };

  bool IsKey(const Port& port, Reach reach) const {
    if (reach == kImplied) return groups_[port.group].known;
    return reach == kMatched &&
           (!port.request_values.empty() ||
            std::ranges::any_of(port.matched, [](const Port* other) { return other->owner->placed; }));
  }

  Reach ReachOf(const Participant& participant) const {
    if (!participant.scan.table) return kUnstored;
    for (const Reach reach : {kMatched, kImplied}) {
      if (std::ranges::any_of(participant.ports,
                              [&](const auto& entry) { return IsKey(entry.second, reach); }))
        return reach;
    }
    return kKeyless;
  }

  Variable VariableOf(Group& group) {
    if (!group.variable) group.variable = variables_++;
    return *group.variable;
  }

  // Works from the request towards the synced table, gates first. False when no source is left.
  bool AddStep() {
    const auto rank = [&](const Participant& participant) {
      return std::tuple(ReachOf(participant), -participant.distance, std::string_view(participant.signature));
    };
    Participant* next = nullptr;
    for (auto& [source, participant] : participants_) {
      if (source == query_.synced || participant.placed) continue;
      if (next == nullptr || rank(participant) < rank(*next)) next = &participant;
    }
    if (next == nullptr) return false;

    const Reach reach = ReachOf(*next);
    Step& step = route_.steps.emplace_back(Step{next->scan});
    for (const auto& [text, port] : next->ports) {
      const bool is_key = IsKey(port, reach);
      (is_key ? step.scan.keys : step.scan.values).push_back(port.value);
      (is_key ? step.keys : step.values).push_back(VariableOf(groups_[port.group]));
    }
    for (const auto& [text, port] : next->ports) groups_[port.group].known = true;
    next->placed = true;
    return true;
  }

  // Ordered by how they are found, so that branches with different key expressions can share a route.
  void AddKeys(const Participant& synced, Scan& scan) {
    std::multimap<std::string, const Port*> keys;
    for (const auto& [text, port] : synced.ports) {
      const Group& group = groups_[port.group];
      std::string origin = group.variable ? fmt::format("#{:010}", *group.variable) : "";
      for (const auto& [request_text, value] : group.request_values) origin += request_text;
      keys.emplace(std::move(origin), &port);
    }
    for (const auto& [origin, port] : keys) {
      scan.keys.push_back(port->value);
      route_.keys.push_back(VariableOf(groups_[port->group]));
    }
  }

  void MarkNeeded() {
    std::set<Variable> needed(route_.keys.begin(), route_.keys.end());
    for (size_t i = route_.steps.size(); i-- > 0;) {
      Step& step = route_.steps[i];
      step.needed.assign(needed.begin(), needed.end());
      needed.insert(step.keys.begin(), step.keys.end());
      needed.insert(step.values.begin(), step.values.end());
    }
  }

  const FlatQuery& query_;
  const Branch& branch_;
  std::map<Source, Participant> participants_;
  std::vector<Group> groups_;
  Variable variables_ = 0;
  Route route_;
};

}  // namespace

PlannedBranch PlanBranch(const FlatQuery& query, const Branch& branch) {
  return ChainPlanner(query, branch).Run();
}

}  // namespace sakia::rules
