#include "store/s3/object_store.h"

#include <boost/property_tree/xml_parser.hpp>
#include <boost/url.hpp>
#include <curl/curl.h>
#include <openssl/sha.h>

#include <array>
#include <sstream>

#include "base/bytes.h"
#include "base/parallel.h"

namespace sakia {
namespace {

namespace urls = boost::urls;
using Xml = boost::property_tree::ptree;

constexpr int kAttempts = 4;
constexpr Duration kFirstPause{100};
// Far above any chunk or listing.
constexpr size_t kMaxReplyBytes = size_t{256} << 20;

// Empty unless `text` is XML.
Xml ParseXml(const std::string& text) {
  Xml xml;
  try {
    std::istringstream in(text);
    boost::property_tree::read_xml(in, xml);
  } catch (const boost::property_tree::ptree_error&) {
    xml.clear();
  }
  return xml;
}

std::string Sha256Hex(std::string_view bytes) {
  std::array<char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
         reinterpret_cast<uint8_t*>(digest.data()));
  return Hex({digest.data(), digest.size()});
}

// The signature covers the URL as it is sent, which must therefore be spelled as S3 would spell it.
std::string QueryValue(std::string_view text) { return urls::encode(text, urls::unreserved_chars); }

size_t Collect(const char* bytes, size_t, size_t size, void* context) {
  auto& body = *static_cast<std::string*>(context);
  return body.append(bytes, size).size() <= kMaxReplyBytes ? size : CURL_WRITEFUNC_ERROR;
}

Result<std::string> BucketUrl(const S3Options& options) {
  const std::string endpoint = options.endpoint.empty()
                                   ? fmt::format("https://s3.{}.amazonaws.com", options.region)
                                   : options.endpoint;
  const auto url = urls::parse_absolute_uri(endpoint);
  if (!url || (url->scheme() != "https" && url->scheme() != "http") || url->host().empty() ||
      url->has_userinfo() || url->has_query()) {
    return Error(Code::kMisconfigured, "storage.object_storage.endpoint must be like https://host:port");
  }
  std::string path(url->encoded_path());
  if (path.ends_with('/')) path.pop_back();
  const std::string host(url->encoded_host_and_port());
  const std::string scheme(url->scheme());
  // Neither an address nor a wildcard certificate has room for such a bucket's name.
  const bool in_path =
      options.force_path_style || url->host_type() != urls::host_type::name ||
      options.bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos;
  return in_path ? fmt::format("{}://{}{}/{}", scheme, host, path, QueryValue(options.bucket))
                 : fmt::format("{}://{}.{}{}", scheme, options.bucket, host, path);
}

}  // namespace

struct ObjectStore::Reply {
  bool succeeded() const { return status / 100 == 2; }
  // The rest of an error may quote the keys.
  std::string error() const {
    return ParseXml(body).get("Error.Code", fmt::format("HTTP status {}", status));
  }

  long status = 0;
  std::string body;
};

Result<std::unique_ptr<ObjectStore>> ObjectStore::Make(const S3Options& options) {
  SAKIA_ASSIGN(std::string url, BucketUrl(options));
  return std::unique_ptr<ObjectStore>(new ObjectStore(options, std::move(url)));
}

ObjectStore::ObjectStore(S3Options options, std::string url)
    : options_(std::move(options)),
      url_(std::move(url)),
      root_(options_.prefix + (options_.prefix.empty() || options_.prefix.ends_with('/') ? "" : "/") +
            "sakia/") {
  while (idle_.size() < options_.concurrency_limit)
    SAKIA_CHECK(idle_.emplace_back(curl_easy_init(), curl_easy_cleanup) != nullptr);
}

std::string ObjectStore::UrlOf(std::string_view name) const {
  return url_ + '/' + urls::encode(root_ + std::string(name), urls::unreserved_chars + '/');
}

Status ObjectStore::Put(std::string_view name, std::string_view bytes) {
  SAKIA_ASSIGN(const Reply reply, Request("PUT", UrlOf(name), bytes));
  return reply.succeeded() ? Status() : Explain(reply);
}

Result<std::optional<std::string>> ObjectStore::Get(std::string_view name) {
  SAKIA_ASSIGN(Reply reply, Request("GET", UrlOf(name)));
  if (!reply.succeeded()) return std::nullopt;
  return std::move(reply.body);
}

Status ObjectStore::Delete(const std::vector<std::string>& names) {
  return ForEach(names.size(), [&](size_t i) { return Request("DELETE", UrlOf(names[i])).status(); });
}

Result<std::vector<std::string>> ObjectStore::List(std::string_view prefix, std::string_view after) {
  std::string url = fmt::format("{}/?list-type=2&prefix={}", url_, QueryValue(root_ + std::string(prefix)));
  if (!after.empty()) url += "&start-after=" + QueryValue(root_ + std::string(after));
  SAKIA_ASSIGN(const Reply reply, Request("GET", url));
  const Xml xml = ParseXml(reply.body);
  const auto listing = xml.get_child_optional("ListBucketResult");
  if (!listing) {
    return Error(Code::kMisconfigured,
                 "the object storage did not list a bucket. Check its `endpoint` and `force_path_style`.");
  }
  std::vector<std::string> names;
  for (const auto& [tag, entry] : *listing) {
    const std::string key = entry.get("Key", "");
    if (key.starts_with(root_)) names.push_back(key.substr(root_.size()));
  }
  return names;
}

Status ObjectStore::ForEach(size_t count, const std::function<Status(size_t)>& work) const {
  return ForEachInParallel(count, options_.concurrency_limit, work);
}

Result<ObjectStore::Reply> ObjectStore::Request(const char* method, const std::string& url,
                                                std::string_view body) {
  for (int attempt = 0;; SleepFor(kFirstPause * (1 << attempt++), {})) {
    std::unique_lock lock(mutex_);
    returned_.wait(lock, [&] { return !idle_.empty(); });
    Handle handle = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    Result<Reply> reply = Attempt(handle.get(), method, url, body);
    lock.lock();
    idle_.push_back(std::move(handle));
    returned_.notify_one();
    lock.unlock();

    if (!reply.ok() || reply->succeeded() || reply->error() == "NoSuchKey") return reply;
    const Status failure = Explain(*reply);
    if (failure.code() != Code::kUnavailable || attempt + 1 == kAttempts) return failure;
  }
}

Result<ObjectStore::Reply> ObjectStore::Attempt(void* curl, const char* method, const std::string& url,
                                                std::string_view body) const {
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, ("x-amz-content-sha256: " + Sha256Hex(body)).c_str()), curl_slist_free_all);
  const auto add_header = [&](const std::string& line) {
    SAKIA_CHECK(curl_slist_append(headers.get(), line.c_str()));
  };
  if (!options_.session_token.empty()) add_header("x-amz-security-token: " + options_.session_token);

  Reply reply;
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
  if (!body.empty()) {
    add_header("Content-Type: application/octet-stream");
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  }
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", options_.region).c_str());
  curl_easy_setopt(curl, CURLOPT_USERNAME, options_.access_key_id.c_str());
  curl_easy_setopt(curl, CURLOPT_PASSWORD, options_.secret_access_key.c_str());
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  const long seconds = std::chrono::ceil<std::chrono::seconds>(options_.silence_timeout).count();
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Collect);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply.body);
  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) {
    return Error(Code::kUnavailable,
                 "cannot reach the object storage at {}: {}. Check its `endpoint` and `force_path_style`.",
                 url_, curl_easy_strerror(code));
  }
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
  return reply;
}

Status ObjectStore::Explain(const Reply& reply) const {
  const std::string error = reply.error();
  if (reply.status >= 500 || reply.status == 429 || error == "RequestTimeout")
    return Error(Code::kUnavailable, "the object storage failed: {}", error);
  std::string cure = "Check its `endpoint` and `region`.";
  if (error == "NoSuchBucket") cure = fmt::format("Create the bucket {}, or name another.", options_.bucket);
  if (error == "RequestTimeTooSkewed") {
    cure = "Set this machine's clock.";
  } else if (reply.status == 401 || reply.status == 403) {
    cure =
        "Check `access_key_id` and `secret_access_key`, and that they may list the bucket and get, put and "
        "delete its objects.";
  }
  return Error(Code::kMisconfigured, "the object storage refused a request: {}. {}", error, cure);
}

}  // namespace sakia
