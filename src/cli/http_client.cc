#include "cli/http_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <chrono>
#include <memory>

namespace sakia {
namespace {

using SteadyClock = std::chrono::steady_clock;

constexpr size_t kMaxErrorBytes = size_t{64} << 10;
constexpr size_t kMaxLineBytes = size_t{1} << 30;

struct Transfer {
  CURL* curl;
  const HttpPost& post;
  const std::function<Status(std::string_view)>& on_line;
  SteadyClock::time_point deadline;
  std::string pending;  // An unfinished line, or an error's body.
  Status failure;

  int HttpStatus() const {
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return static_cast<int>(status);
  }

  Status Take(std::string_view bytes) {
    if (HttpStatus() != 200) {
      pending += bytes.substr(0, kMaxErrorBytes - pending.size());
      return {};
    }
    for (size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos; bytes.remove_prefix(end + 1)) {
      pending += bytes.substr(0, end);
      if (!pending.empty()) SAKIA_TRY(on_line(pending));
      pending.clear();
    }
    pending += bytes;
    if (pending.size() > kMaxLineBytes)
      return Error(Code::kInvalid, "the server sent a line over 1 GiB long");
    deadline = SteadyClock::now() + post.silence_timeout;
    return {};
  }
};

size_t OnBytes(const char* bytes, size_t, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  transfer.failure = transfer.Take({bytes, size});
  return transfer.failure.ok() ? size : CURL_WRITEFUNC_ERROR;
}

int OnProgress(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return SteadyClock::now() > static_cast<Transfer*>(context)->deadline ? 1 : 0;
}

}  // namespace

Result<HttpOutcome> PostForLines(const HttpPost& post,
                                 const std::function<Status(std::string_view)>& on_line) {
  if (!std::ranges::all_of(post.token, [](char c) { return c > ' ' && c <= '~'; })) {
    return Error(Code::kInvalid, "the token has a space, a line break or other stray text in it");
  }
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  SAKIA_CHECK(handle && headers &&
              curl_slist_append(headers.get(), ("Authorization: Token " + post.token).c_str()));
  CURL* const curl = handle.get();
  Transfer transfer{curl, post, on_line, SteadyClock::now() + post.reply_timeout};

  curl_easy_setopt(curl, CURLOPT_URL, post.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  if (post.direct) curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "sakia-client");
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, post.json.c_str());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, OnBytes);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, OnProgress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);

  const CURLcode code = curl_easy_perform(curl);
  SAKIA_TRY(transfer.failure);
  switch (code) {
    case CURLE_OK:
      return HttpOutcome{transfer.HttpStatus(), std::move(transfer.pending)};
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
      return Error(Code::kInvalid, "the URL must be like http://host:port, and lead to an HTTP server");
    case CURLE_PEER_FAILED_VERIFICATION:
      return Error(Code::kInvalid, "the server's certificate is not trusted, or is for another name");
    case CURLE_ABORTED_BY_CALLBACK:
      return Error(Code::kUnavailable, "the server is silent");
    case CURLE_PARTIAL_FILE:
      return Error(Code::kUnavailable, "the connection was cut");
    default:
      return Error(Code::kUnavailable, "{}", curl_easy_strerror(code));
  }
}

}  // namespace sakia
