// Objects in a bucket of S3, or of a store that speaks its protocol.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "store/s3/options.h"

namespace sakia {

// Names are relative to `PREFIX/sakia/`. Errors are kUnavailable or kMisconfigured. Safe to share between
// threads.
class ObjectStore {
 public:
  // Checks the options, and does not connect yet.
  static Result<std::unique_ptr<ObjectStore>> Make(const S3Options& options);

  Status Put(std::string_view name, std::string_view bytes);
  Result<std::optional<std::string>> Get(std::string_view name);
  // Skips those that are gone already.
  Status Delete(const std::vector<std::string>& names);
  // Some names that begin with `prefix`, from `after` on, ascending. Only none means the end.
  Result<std::vector<std::string>> List(std::string_view prefix, std::string_view after = {});

  // As ForEachInParallel, with a thread for each request that may be in flight.
  Status ForEach(size_t count, const std::function<Status(size_t)>& work) const;

 private:
  // A libcurl handle, which keeps its connection between requests.
  using Handle = std::unique_ptr<void, void (*)(void*)>;
  struct Reply;

  ObjectStore(S3Options options, std::string url);

  std::string UrlOf(std::string_view name) const;
  // Tries again where S3 asks for that. Any reply but success or NoSuchKey is an error.
  Result<Reply> Request(const char* method, const std::string& url, std::string_view body = {});
  Result<Reply> Attempt(void* curl, const char* method, const std::string& url, std::string_view body) const;
  Status Explain(const Reply& reply) const;

  const S3Options options_;
  const std::string url_;   // Of the bucket.
  const std::string root_;  // Begins every key.
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<Handle> idle_;  // The last one was used last.
};

}  // namespace sakia
