#include "cli/http_client.h"

#include <curl/curl.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>

#include "base/version.h"

namespace sakia {
namespace {

using SteadyClock = std::chrono::steady_clock;

constexpr size_t kMaxBodyBytes = size_t{1} << 20;
constexpr size_t kMaxLineBytes = size_t{1} << 30;

struct Transfer {
  CURL* curl;
  const HttpRequest& request;
  const std::function<Status(std::string_view)>& on_line;
  SteadyClock::time_point deadline;
  std::string pending;  // An unfinished line, or the body.
  Status failure;
  Status forbidden;  // Of the last address that the rules kept us from.

  int HttpStatus() const {
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return static_cast<int>(status);
  }

  Status Take(std::string_view bytes) {
    if (request.silence_timeout != Duration::zero()) deadline = SteadyClock::now() + request.silence_timeout;
    if (!on_line || HttpStatus() != 200) {
      pending += bytes;
      return pending.size() > kMaxBodyBytes ? Error(Code::kInvalid, "the reply is over 1 MiB long")
                                            : Status();
    }
    for (size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos; bytes.remove_prefix(end + 1)) {
      pending += bytes.substr(0, end);
      if (!pending.empty()) SAKIA_TRY(on_line(pending));
      pending.clear();
    }
    pending += bytes;
    return pending.size() > kMaxLineBytes ? Error(Code::kInvalid, "the server sent a line over 1 GiB long")
                                          : Status();
  }
};

size_t OnBytes(const char* bytes, size_t, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  transfer.failure = transfer.Take({bytes, size});
  return transfer.failure.ok() ? size : CURL_WRITEFUNC_ERROR;
}

int OnProgress(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  const auto& transfer = *static_cast<Transfer*>(context);
  return SteadyClock::now() > transfer.deadline || transfer.request.stop.stop_requested() ? 1 : 0;
}

curl_socket_t OpenSocket(void* context, curlsocktype, curl_sockaddr* to) {
  auto& transfer = *static_cast<Transfer*>(context);
  std::array<char, NI_MAXHOST> address{};
  getnameinfo(&to->addr, to->addrlen, address.data(), address.size(), nullptr, 0, NI_NUMERICHOST);
  if (transfer.request.address_rules.Allows(address.data()))
    return socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
  transfer.forbidden =
      Error(Code::kMisconfigured, "its host has the address {}, which the config rejects", address.data());
  return CURL_SOCKET_BAD;
}

Status Explain(CURLcode code) {
  switch (code) {
    case CURLE_OK:
      return {};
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

}  // namespace

Result<HttpReply> Fetch(const HttpRequest& request) { return FetchLines(request, nullptr); }

Result<HttpReply> FetchLines(const HttpRequest& request,
                             const std::function<Status(std::string_view)>& on_line) {
  if (!std::ranges::all_of(request.token, [](char c) { return c >= ' ' && c <= '~'; })) {
    return Error(Code::kInvalid, "the token has a line break or other stray text in it");
  }
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr,
                        request.json.empty() ? "Accept: application/json" : "Content-Type: application/json"),
      curl_slist_free_all);
  SAKIA_CHECK(handle && headers);
  if (!request.token.empty())
    SAKIA_CHECK(curl_slist_append(headers.get(), ("Authorization: Token " + request.token).c_str()));
  CURL* const curl = handle.get();
  Transfer transfer{curl, request, on_line, SteadyClock::now() + request.reply_timeout};

  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, request.follows_redirects ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 5L);
  // Never from TLS to none.
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR,
                   request.url.starts_with("http:") ? "http,https" : "https");
  if (request.direct) curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("sakia/{}", kVersion).c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  if (!request.json.empty()) curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.json.c_str());
  curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, OpenSocket);
  curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, OnBytes);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, OnProgress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);

  const CURLcode code = curl_easy_perform(curl);
  SAKIA_TRY(transfer.failure);
  if (code == CURLE_COULDNT_CONNECT) SAKIA_TRY(transfer.forbidden);
  SAKIA_TRY(Explain(code));
  return HttpReply{transfer.HttpStatus(), std::move(transfer.pending)};
}

std::string LocalUrl(std::string host, uint16_t port) {
  if (host == "0.0.0.0") host = "127.0.0.1";
  if (host == "::") host = "::1";
  if (host.find(':') != std::string::npos) host = fmt::format("[{}]", host);
  return fmt::format("http://{}:{}", host, port);
}

}  // namespace sakia
