#include "rules/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "rules/values.h"

namespace sakia::rules {
namespace {

using Kind = Yaml::Kind;

constexpr std::string_view kAccept = "accept_potentially_dangerous_queries";

class DocumentReader {
 public:
  explicit DocumentReader(Reporter& reporter) : reporter_(reporter) {}

  Document Read(const Yaml& root) {
    Document document;
    if (root.kind != Kind::kMap) {
      reporter_.Error(root.position, "a sync config is a map with the keys `config` and `streams`");
      return document;
    }
    CheckKeys(root, {"config", "streams", "with", "event_definitions", "bucket_definitions"});
    const Yaml* config = root.Find("config");
    const Yaml no_options;
    document.options =
        ReadOptions(Is(config, Kind::kMap, "a map, such as {edition: 3}") ? *config : no_options);
    CheckSections(root);
    document.with = ReadWith(root);

    for (const Yaml& section : root.children) {
      if (section.key == "streams" || section.key == "bucket_definitions")
        ReadSection(section, document.streams);
    }
    if (const Yaml* events = root.Find("event_definitions");
        Is(events, Kind::kMap, "a map from names to events")) {
      for (const Yaml& event : events->children) {
        owner_ = fmt::format("event \"{}\": ", event.key);
        if (!Is(&event, Kind::kMap, "a map with `payloads`")) continue;
        CheckKeys(event, {"payloads"});
        if (event.Find("payloads") == nullptr) Fail(event.key_position, "add `payloads`, a list of SELECTs");
        document.events.push_back({event.key, ReadSqlList(event.Find("payloads"))});
      }
    }
    return document;
  }

 private:
  void Fail(TextPosition position, std::string_view message) {
    reporter_.Error(position, fmt::format("{}{}", owner_, message));
  }

  void FailValue(const Yaml& node, std::string_view wanted) {
    Fail(node.position,
         fmt::format("{} must be {}", node.key.empty() ? "each item" : "`" + node.key + "`", wanted));
  }

  // False if `node` is absent, or wrong and reported.
  bool Is(const Yaml* node, Kind kind, std::string_view wanted) {
    if (node == nullptr) return false;
    if (node->aliased) {
      Fail(node->position,
           "YAML aliases are not supported; write the value out, or share SQL through `with`");
    } else if (!node->tag.empty()) {
      Fail(node->position,
           fmt::format("the tag {} is not supported in a sync config; write the value out", node->tag));
    } else if (node->kind != kind) {
      FailValue(*node, wanted);
    } else {
      return true;
    }
    return false;
  }

  void CheckKeys(const Yaml& map, std::initializer_list<std::string_view> known) {
    for (const Yaml& entry : map.children) {
      if (std::ranges::find(known, entry.key) != known.end()) continue;
      Fail(entry.key_position,
           fmt::format("unknown key `{}`; the keys here are {}", entry.key, fmt::join(known, ", ")));
    }
  }

  bool ReadFlag(const Yaml& map, std::string_view key, bool otherwise) {
    const Yaml* node = map.Find(key);
    return Is(node, Kind::kBoolean, "true or false") ? node->text == "true" : otherwise;
  }

  std::optional<int> ReadInteger(const Yaml* node, int least, int most) {
    const std::string wanted = fmt::format("a whole number from {} to {}", least, most);
    if (!Is(node, node && node->kind == Kind::kReal ? Kind::kReal : Kind::kInteger, wanted))
      return std::nullopt;
    // The numbers wanted have one digit, so the base does not matter.
    const std::string_view text = node->text;
    const bool prefixed = text.starts_with("0x") || text.starts_with("0o");
    const std::string_view digits = text.substr(prefixed ? 2 : 0);
    const bool plain = digits.find_first_not_of("+.0123456789") == std::string_view::npos;
    for (int number = least; plain && number <= most; ++number) {
      if (Equal(ParseNumber(digits), Value::Integer(number))) return number;
    }
    FailValue(*node, wanted);
    return std::nullopt;
  }

  void CheckSections(const Yaml& root) {
    const Yaml* streams = root.Find("streams");
    const Yaml* buckets = root.Find("bucket_definitions");
    if (streams == nullptr && buckets == nullptr) {
      Fail(root.position, "there is nothing to sync; add `streams`");
    } else if (edition_ == 3 && buckets != nullptr) {
      Fail(buckets->key_position,
           "edition 3 has no bucket_definitions; rewrite them as `streams`, or set `edition: 2`");
    } else if (edition_ == 1 && streams != nullptr && !streams->children.empty()) {
      Fail(streams->key_position, "edition 1, the default, has no streams; add `config: {edition: 3}`");
    }
  }

  // `streams` or `bucket_definitions`.
  void ReadSection(const Yaml& section, std::vector<StreamEntry>& entries) {
    if (section.kind == Kind::kNull) return;  // All its entries are commented out.
    if (!Is(&section, Kind::kMap, "a map from names to definitions")) return;
    const bool of_streams = section.key == "streams";
    for (const Yaml& map : section.children) {
      owner_ = fmt::format("{} \"{}\": ", of_streams ? "stream" : "bucket definition", map.key);
      if (!names_.insert(map.key).second) {
        Fail(map.key_position, "a stream and a bucket definition have this name; rename one");
      }
      if (!Is(&map, Kind::kMap, of_streams ? "a map with `query` or `queries`" : "a map with `data`"))
        continue;
      entries.push_back(of_streams ? ReadStream(map) : ReadBuckets(map));
    }
    owner_.clear();
  }

  // The value of `key`, if the edition has that key.
  const Yaml* FindInEdition3(const Yaml& map, std::string_view key) {
    const Yaml* node = map.Find(key);
    if (node == nullptr || edition_ == 3) return node;
    Fail(node->key_position, fmt::format("`{}` is only for edition 3; set `config: {{edition: 3}}`", key));
    return nullptr;
  }

  Options ReadOptions(const Yaml& config) {
    constexpr std::string_view kEngine = "unstable_sqlite_expression_engine";
    CheckKeys(config, {"edition", "storage_version", "timestamps_iso8601", "timestamp_max_precision",
                       "fixed_json_extract", "custom_postgres_types", "versioned_bucket_ids", kEngine});
    const Yaml* edition = config.Find("edition");
    edition_ = edition == nullptr ? 1 : ReadInteger(edition, 1, 3).value_or(3);
    Options options;
    options.values.iso_timestamps = ReadFlag(config, "timestamps_iso8601", edition_ > 1);
    options.values.custom_types = ReadFlag(config, "custom_postgres_types", edition_ > 1);
    options.fixed_json_extract = ReadFlag(config, "fixed_json_extract", edition_ > 1);
    ReadFlag(config, "versioned_bucket_ids", true);  // Bucket names never repeat anyway.
    if (ReadFlag(config, kEngine, false)) {
      Fail(config.Find(kEngine)->position,
           fmt::format("{} is not supported: Sakia has one evaluator, with the default semantics. Remove it",
                       kEngine));
    }
    if (const Yaml* version = config.Find("storage_version"); ReadInteger(version, 2, 3) == 3) {
      reporter_.Warn(version->position,
                     "storage_version has no effect: Sakia has a storage format of its own");
    }

    constexpr auto kPrecisions =
        std::to_array<std::string_view>({"seconds", "milliseconds", "microseconds", "nanoseconds"});
    const std::string wanted = fmt::format("one of {}", fmt::join(kPrecisions, ", "));
    if (const Yaml* precision = config.Find("timestamp_max_precision");
        Is(precision, Kind::kString, wanted)) {
      const auto* found = std::ranges::find(kPrecisions, precision->text);
      options.values.max_fraction_digits = static_cast<uint8_t>(3 * (found - kPrecisions.begin()));
      options.values.fraction_digits_chosen = true;
      if (found == kPrecisions.end()) FailValue(*precision, wanted);
      if (!options.values.iso_timestamps)
        Fail(precision->key_position,
             "timestamp_max_precision needs timestamps_iso8601; turn that on, or remove this");
    }
    return options;
  }

  bool IsSql(const Yaml* node) {
    return Is(node, Kind::kString,
              "the text of one SELECT; if it has `: ` in it, quote it or write it after `|`");
  }

  std::vector<const Yaml*> ReadSqlIn(const Yaml* parent, Kind kind, std::string_view wanted) {
    std::vector<const Yaml*> texts;
    if (!Is(parent, kind, wanted)) return texts;
    for (const Yaml& child : parent->children) {
      if (IsSql(&child)) texts.push_back(&child);
    }
    return texts;
  }

  std::vector<const Yaml*> ReadSqlList(const Yaml* list) {
    return ReadSqlIn(list, Kind::kList, "a list of SELECTs");
  }
  std::vector<const Yaml*> ReadWith(const Yaml& parent) {
    return ReadSqlIn(FindInEdition3(parent, "with"), Kind::kMap, "a map from names to SELECTs");
  }

  StreamEntry StartEntry(const Yaml& map, Dialect dialect, bool auto_subscribe) {
    const std::optional<int> priority = ReadInteger(map.Find("priority"), 0, 3);
    return {.dialect = dialect,
            .stream = {map.key, auto_subscribe, priority.value_or(3)},
            .position = map.key_position,
            .has_priority = priority.has_value(),
            .accepts_dangerous = ReadFlag(map, kAccept, false)};
  }

  StreamEntry ReadBuckets(const Yaml& map) {
    CheckKeys(map, {"data", "parameters", "priority", kAccept});
    StreamEntry entry = StartEntry(map, Dialect::kBuckets, /*auto_subscribe=*/true);
    if (map.Find("data") == nullptr) Fail(map.key_position, "add `data`, a list of SELECTs");
    entry.queries = ReadSqlList(map.Find("data"));
    if (const Yaml* parameters = map.Find("parameters"); parameters && parameters->kind == Kind::kList) {
      if (parameters->children.empty()) {
        Fail(parameters->position,
             "`parameters` is empty; add a query, or remove it to sync the data to everyone");
      }
      entry.parameters = ReadSqlList(parameters);
    } else if (IsSql(parameters)) {
      entry.parameters = {parameters};
    }
    return entry;
  }

  StreamEntry ReadStream(const Yaml& map) {
    CheckKeys(map, {"query", "queries", "with", "auto_subscribe", "priority", kAccept});
    // Edition 1 has had its error, and the cure for that is edition 3.
    const Dialect dialect = edition_ == 2 ? Dialect::kEdition2 : Dialect::kEdition3;
    StreamEntry entry = StartEntry(map, dialect, ReadFlag(map, "auto_subscribe", false));
    entry.with = ReadWith(map);
    entry.queries = ReadSqlList(FindInEdition3(map, "queries"));
    const Yaml* query = map.Find("query");
    if (IsSql(query)) entry.queries.push_back(query);
    if ((query == nullptr) == (map.Find("queries") == nullptr))
      Fail(map.key_position, "give exactly one of `query` and `queries`");
    return entry;
  }

  Reporter& reporter_;
  int edition_ = 1;
  std::set<std::string_view> names_;
  std::string owner_;  // Starts each message.
};

}  // namespace

Document ReadDocument(const Yaml& root, Reporter& reporter) { return DocumentReader(reporter).Read(root); }

}  // namespace sakia::rules
