#include "admin/status_routes.h"

#include "admin/explanation.h"
#include "admin/status_report.h"
#include "page_files.inc"
#include "server/request_body.h"

namespace sakia {
namespace {

// The page shows source data and holds a token, so it may run and reach nothing but its own files and server.
constexpr std::string_view kPageHeaders =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'\r\n"
    "Referrer-Policy: no-referrer\r\n"
    "X-Content-Type-Options: nosniff\r\n";

OpenRoute File(std::string path, std::string_view type, std::string_view text) {
  return {std::move(path), [=] { return Reply{200, std::string(text), type, kPageHeaders}; }};
}

}  // namespace

std::vector<OpenRoute> StatusPageRoutes() {
  return {File("/status", "text/html; charset=utf-8", kStatusHtml),
          File("/status.css", "text/css; charset=utf-8", kStatusCss),
          File("/status.js", "text/javascript; charset=utf-8", kStatusJs)};
}

Result<Reply> AnswerStatus(AdminContext& context, const AdminRequest& /*request*/) {
  return DataReply(StatusJson(context.monitor, context.console, context.options.storage, /*in_server=*/true));
}

Result<Reply> AnswerLargestBuckets(AdminContext& context, const AdminRequest& /*request*/) {
  SAKIA_ASSIGN(const LargestBuckets::Ranking ranking, context.largest_buckets.Read(context.store));
  const JsonText buckets = JsonText::List(ranking.buckets, [](const LargestBuckets::Bucket& bucket) {
    return JsonText::Object({{"name", bucket.name}, {"rows", bucket.rows}, {"ops", bucket.ops}});
  });
  return DataReply(JsonText::Object({{"buckets", buckets}, {"complete", ranking.complete}}));
}

Result<Reply> AnswerExplain(AdminContext& context, const AdminRequest& request) {
  SAKIA_ASSIGN(const Json body, ParseObject(request.body));
  const Result<std::vector<std::string>> lines =
      Explain(context.store, body, context.source.default_schema(), context.options.limits);
  if (lines.status().code() == Code::kStale)
    return Reply::Of({422, "PSYNC_S4104", std::string(lines.status().message())});
  SAKIA_TRY(lines.status());
  return DataReply(JsonText::Object({{"lines", *lines}}));
}

}  // namespace sakia
