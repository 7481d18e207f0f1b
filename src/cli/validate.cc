#include "cli/validate.h"

#include <algorithm>

#include "admin/validation.h"
#include "cli/terminal.h"

namespace sakia {
namespace {

class Report {
 public:
  void Add(bool fatal, std::string_view problem) {
    fmt::print("{}: {}\n", fatal ? "error" : "warning", Printable(problem));
    ++(fatal ? errors_ : warnings_);
  }

  void Add(std::string_view file, std::string_view text, std::span<const rules::Diagnostic> diagnostics) {
    int line = 1;
    for (const auto& [fatal, position, message] : diagnostics) {
      Add(fatal, fmt::format("{}:{}:{}: {}", file, position.line, position.column, message));
      for (; line < position.line && text.find('\n') != std::string_view::npos; ++line)
        text.remove_prefix(text.find('\n') + 1);
      Quote(text.substr(0, text.find_first_of("\r\n")), position.column);
    }
  }

  Status Finish() const {
    fmt::print("errors: {}, warnings: {}\n", errors_, warnings_);
    return errors_ == 0 ? Status() : Error(Code::kInvalid, "the config has errors");
  }

 private:
  // Messages quote the part of a query that they are about, so a long line can be left out.
  static void Quote(std::string_view line, int column) {
    constexpr size_t kLongest = 200;
    if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
    if (line.empty() || line.size() > kLongest) return;
    std::string shown(line);
    std::ranges::replace(shown, '\t', ' ');
    fmt::print("  | {}\n  | {:>{}}\n", Printable(shown), '^', std::max(column, 1));
  }

  int errors_ = 0;
  int warnings_ = 0;
};

class Nothing final : public Selection {
 public:
  bool WantsTable(const TableName& /*table*/) const override { return false; }
  bool WantsColumn(const TableName& /*table*/, std::string_view /*column*/) const override { return false; }
  ValueOptions value_options() const override { return {}; }
};

// Opens it as `start` would, but makes no data folder.
Status TestStorage(const ServiceConfig& config) {
  std::error_code ignored;
  const std::filesystem::path* folder = config.storage.folder();
  if (folder != nullptr && !std::filesystem::exists(*folder, ignored)) return {};
  const Status status = config.storage.Open(config.auto_migrate).status();
  return status.code() == Code::kFenced ? Status() : status;  // A running server has the folder.
}

Status TestSource(const ServiceConfig& config) {
  const Nothing nothing;
  SAKIA_ASSIGN(const auto source, config.source.Open());
  return source->Connect(nothing, {}).status();
}

}  // namespace

Status TestConnection(const ServiceConfig& config) {
  Report report;
  for (const auto& [what, status] :
       {std::pair("storage", TestStorage(config)), std::pair("source", TestSource(config))}) {
    if (status.ok()) fmt::print("the {} is ready\n", what);
    if (!status.ok()) report.Add(/*fatal=*/true, status.message());
  }
  return report.Finish();
}

Status RunValidate(const ConfigFlags& flags) {
  SAKIA_ASSIGN(const Environment environment, LoadEnvironment());
  std::vector<std::string> warnings;
  std::vector<std::string> errors;
  SAKIA_ASSIGN(const ServiceConfig config, ReadConfig(flags, environment, warnings, errors));
  if (const Status status = RequireSource(config); errors.empty() && !status.ok())
    errors.emplace_back(status.message());
  Report report;
  for (const std::string& error : errors) report.Add(true, error);
  for (const std::string& warning : warnings) report.Add(false, warning);

  const Result<std::string> text = config.sync_config.Read();
  if (!text.ok()) {
    report.Add(!config.deploys_by_api() || config.server.admin_tokens.empty(), text.status().message());
    return report.Finish();
  }
  const Result<std::unique_ptr<Source>> source = config.source.Open();
  if (errors.empty() && !source.ok()) report.Add(true, source.status().message());
  Validation validation;
  if (errors.empty() && source.ok()) {
    validation = Validate(*text, **source);
  } else {
    rules::Plan::Compile(*text, source.ok() ? (*source)->default_schema() : "", validation.diagnostics);
  }
  report.Add(config.sync_config.name, *text, validation.diagnostics);
  if (const Status status = validation.catalog.status(); !status.ok())
    report.Add(status.code() == Code::kMisconfigured,
               status.WithContext("tables and columns were not checked").message());
  return report.Finish();
}

}  // namespace sakia
