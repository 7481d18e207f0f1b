// Answers the admin routes, once the server has checked their token.
#pragma once

#include <functional>
#include <future>
#include <list>
#include <mutex>
#include <vector>

#include "admin/context.h"

namespace sakia {

// Safe to share between threads.
class AdminApi {
 public:
  // The references must outlive it.
  AdminApi(Store& store, Source& source, SourceConsole& console, const Monitor& monitor, AdminOptions options)
      : context_{store, source, console, monitor, std::move(options)} {}
  // Cuts short what it can of the requests that are running, and waits for them.
  ~AdminApi() { context_.stop.request_stop(); }

  std::vector<AdminRoute> routes();

 private:
  // Each request gets a thread, since it may wait on the source.
  void Answer(AdminHandler handler, AdminRequest request, std::function<void(Reply)> done);

  AdminContext context_;
  std::mutex mutex_;
  std::list<std::future<void>> running_;
};

}  // namespace sakia
