#include "admin/admin_api.h"

#include "admin/config_routes.h"
#include "admin/source_routes.h"
#include "admin/status_routes.h"

namespace sakia {
namespace {

constexpr size_t kMostRunning = 30;

Reply ToReply(Result<Reply> outcome) {
  if (outcome.ok()) return *std::move(outcome);
  const Status status = outcome.status();
  if (status.code() == Code::kInvalid) return Reply::Of(ApiError::Invalid(status));
  // Unlike a client, whoever has this token may hear the cause.
  ApiError error = ApiError::Internal("answer an admin request", status);
  error.description = status.message();
  return Reply::Of(error);
}

}  // namespace

std::vector<AdminRoute> AdminApi::routes() {
  const auto route = [this](const char* method, const char* path, AdminHandler handler) {
    return AdminRoute{method, path, std::bind_front(&AdminApi::Answer, this, handler)};
  };
  return {
      route("POST", "/api/admin/v1/diagnostics", AnswerDiagnostics),
      route("POST", "/api/admin/v1/validate", AnswerValidate),
      route("POST", "/api/admin/v1/reprocess", AnswerReprocess),
      route("POST", "/api/admin/v1/schema", AnswerSchema),
      route("POST", "/api/admin/v1/execute-sql", AnswerExecuteSql),
      route("POST", "/api/sync-rules/v1/validate", AnswerRulesValidate),
      route("POST", "/api/sync-rules/v1/deploy", AnswerRulesDeploy),
      route("GET", "/api/sync-rules/v1/current", AnswerRulesCurrent),
      route("POST", "/api/sync-rules/v1/reprocess", AnswerRulesReprocess),
      route("GET", "/api/sakia/v1/status", AnswerStatus),
      route("GET", "/api/sakia/v1/buckets", AnswerLargestBuckets),
      route("POST", "/api/sakia/v1/explain", AnswerExplain),
  };
}

void AdminApi::Answer(AdminHandler handler, AdminRequest request, std::function<void(Reply)> done) {
  const std::scoped_lock lock(mutex_);
  running_.remove_if(
      [](const auto& task) { return task.wait_for(Duration::zero()) == std::future_status::ready; });
  if (running_.size() == kMostRunning) {
    done(Reply::Of(ApiError::Busy("Too many admin requests are running.")));
    return;
  }
  running_.push_back(
      std::async(std::launch::async, [this, handler, request = std::move(request), done = std::move(done)] {
        done(ToReply(handler(context_, request)));
      }));
}

}  // namespace sakia
