// Answers the admin routes, once the server has checked their token.
#pragma once

#include <functional>
#include <future>
#include <list>
#include <mutex>
#include <string>

#include "server/server.h"
#include "source/source.h"
#include "store/store.h"

namespace sakia {

// Safe to share between threads. Its destruction waits for the requests that are running.
class AdminApi {
 public:
  struct Options {
    std::string source_id;
    // False if the service config names a sync config, which the next start would deploy again.
    bool may_deploy = false;
    std::function<void()> on_deployed;
  };

  // The references must outlive it.
  AdminApi(Store& store, Source& source, Options options)
      : store_(store), source_(source), options_(std::move(options)) {}

  // As AnswerAdmin. Each request gets a thread, since it may wait on the source.
  void Answer(AdminRequest request, std::function<void(Reply)> done);

 private:
  Reply ValidateConfig(const std::string& config) const;
  Reply DeployConfig(const std::string& config) const;

  Store& store_;
  Source& source_;
  const Options options_;
  std::mutex mutex_;
  std::list<std::future<void>> running_;
};

}  // namespace sakia
