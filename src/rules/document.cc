#include "rules/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

namespace sakia::rules {
namespace {

using Kind = Yaml::Kind;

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
    if (Is(config, Kind::kMap, "a map, such as {edition: 3}")) document.options = ReadOptions(*config);
    CheckEdition(root, config ? config->Find("edition") : nullptr);
    document.with = ReadWith(root);

    if (const Yaml* streams = root.Find("streams"); Is(streams, Kind::kMap, "a map from names to streams")) {
      for (const Yaml& stream : streams->children) {
        owner_ = fmt::format("stream \"{}\": ", stream.key);
        if (Is(&stream, Kind::kMap, "a map with `query` or `queries`"))
          document.streams.push_back(ReadStream(stream));
      }
    }
    owner_.clear();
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
    if (!Is(node, Kind::kInteger, wanted)) return std::nullopt;
    // The numbers wanted have one digit, so the base does not matter.
    const std::string_view text = node->text;
    const std::string_view digits = text.substr(std::min(text.find_first_not_of("+0xo"), text.size() - 1));
    if (const int number = digits[0] - '0'; digits.size() == 1 && number >= least && number <= most)
      return number;
    FailValue(*node, wanted);
    return std::nullopt;
  }

  void CheckEdition(const Yaml& root, const Yaml* node) {
    const std::optional<int> edition = node ? ReadInteger(node, 1, 3) : 1;
    const Yaml* streams = root.Find("streams");
    if (const Yaml* buckets = root.Find("bucket_definitions")) {
      Fail(buckets->key_position, edition == 3
                                      ? "edition 3 has no bucket_definitions; rewrite them as `streams`"
                                      : "bucket_definitions are not supported yet; use edition 3 streams");
    } else if (streams == nullptr) {
      Fail(root.position, "there is nothing to sync; add `streams`");
    }
    if (node == nullptr && streams != nullptr) {
      Fail(streams->key_position, "streams need an edition; add `config: {edition: 3}`");
    } else if (node != nullptr && edition.value_or(3) != 3) {
      Fail(node->position, fmt::format("edition {} is not supported yet; use edition 3 streams", *edition));
    }
  }

  Options ReadOptions(const Yaml& config) {
    constexpr std::string_view kEngine = "unstable_sqlite_expression_engine";
    CheckKeys(config, {"edition", "storage_version", "timestamps_iso8601", "timestamp_max_precision",
                       "fixed_json_extract", "custom_postgres_types", "versioned_bucket_ids", kEngine});
    Options options;
    options.values.iso_timestamps = ReadFlag(config, "timestamps_iso8601", true);
    options.values.custom_types = ReadFlag(config, "custom_postgres_types", true);
    options.fixed_json_extract = ReadFlag(config, "fixed_json_extract", true);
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
      if (found == kPrecisions.end()) FailValue(*precision, wanted);
      if (!options.values.iso_timestamps)
        Fail(precision->key_position,
             "timestamp_max_precision needs timestamps_iso8601; remove one of the two");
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
    return ReadSqlIn(parent.Find("with"), Kind::kMap, "a map from names to SELECTs");
  }

  StreamEntry ReadStream(const Yaml& map) {
    constexpr std::string_view kAccept = "accept_potentially_dangerous_queries";
    CheckKeys(map, {"query", "queries", "with", "auto_subscribe", "priority", kAccept});
    StreamEntry entry{
        .stream = {map.key, ReadFlag(map, "auto_subscribe", false),
                   ReadInteger(map.Find("priority"), 0, 3).value_or(3)},
        .position = map.key_position,
        .accepts_dangerous = ReadFlag(map, kAccept, false),
        .with = ReadWith(map),
        .queries = ReadSqlList(map.Find("queries")),
    };
    const Yaml* query = map.Find("query");
    if (IsSql(query)) entry.queries.push_back(query);
    if ((query == nullptr) == (map.Find("queries") == nullptr))
      Fail(map.key_position, "give exactly one of `query` and `queries`");
    return entry;
  }

  Reporter& reporter_;
  std::string owner_;  // Starts each message.
};

}  // namespace

Document ReadDocument(const Yaml& root, Reporter& reporter) { return DocumentReader(reporter).Read(root); }

}  // namespace sakia::rules
