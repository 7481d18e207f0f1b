#include "server/request_reader.h"

#include <boost/beast/core/string.hpp>
#include <boost/beast/http/basic_parser.hpp>

namespace sakia {

namespace beast = boost::beast;
namespace http = beast::http;

// Keeps the few headers that matter, with no allocation for the rest.
class RequestReader::Parser final : public http::basic_parser<true> {
 public:
  Parser() {
    header_limit(kMaxHeadBytes);
    body_limit(kMaxBodyBytes);
  }

  // Stops at the end of the headers, or with a `body_part` at the end of the request.
  std::optional<ApiError> Feed(std::string& input, bool body_part) {
    beast::error_code error;
    size_t used = 0;
    while (!error && used < input.size() && !(body_part ? is_done() : is_header_done())) {
      used += put(boost::asio::buffer(input) + used, error);
    }
    input.erase(0, used);
    if (error == http::error::body_limit) {
      return ApiError::BadRequest(fmt::format("The body is over the limit of {} MiB.", kMaxBodyBytes >> 20),
                                  413);
    }
    if (error == http::error::header_limit ||
        (error == http::error::need_more && input.size() > kMaxHeadBytes)) {
      return ApiError::BadRequest(
          fmt::format("The headers are over the limit of {} KiB.", kMaxHeadBytes >> 10), 431);
    }
    if (error && error != http::error::need_more) {
      return ApiError::BadRequest(fmt::format("Malformed HTTP request: {}.", error.message()));
    }
    return std::nullopt;
  }

  RequestHead head;
  std::string* body = nullptr;

 private:
  static void AppendToList(std::string& list, std::string_view items) {
    list.append(list.empty() ? "" : ",").append(items);
  }
  void on_request_impl(http::verb verb, beast::string_view method, beast::string_view target, int version,
                       beast::error_code&) override {
    head.method = method;
    head.target = target;
    head.framing.chunked = version >= 11;
    head.framing.omit_body = verb == http::verb::head;
  }

  void on_field_impl(http::field field, beast::string_view name, beast::string_view value,
                     beast::error_code&) override {
    if (field == http::field::authorization) head.authorization = value;
    if (field == http::field::content_type) head.content_type = value;
    if (field == http::field::accept) AppendToList(head.accept, value);
    if (field == http::field::accept_encoding) AppendToList(head.accept_encoding, value);
    if (field == http::field::upgrade) head.websocket.wanted = beast::iequals(value, "websocket");
    if (field == http::field::sec_websocket_key) head.websocket.key = value;
    if (field == http::field::sec_websocket_version) head.websocket.version = value;
    if (field == http::field::sec_websocket_extensions) AppendToList(head.websocket.extensions, value);
    if (field == http::field::expect) head.expects_continue = beast::iequals(value, "100-continue");
    if ((field == http::field::user_agent && head.user_agent.empty()) ||
        beast::iequals(name, "x-user-agent")) {
      head.user_agent = value;
    }
    if (field == http::field::transfer_encoding) encoded_ = true;
  }

  void on_header_impl(beast::error_code& error) override {
    // Beast would take the body of an unknown encoding for the next request.
    if (encoded_ && !chunked()) error = http::error::bad_transfer_encoding;
    head.framing.keep_alive = head.framing.chunked && keep_alive();
  }

  size_t on_body_impl(beast::string_view bytes, beast::error_code&) override {
    if (body) body->append(bytes.data(), bytes.size());
    return bytes.size();
  }

  size_t on_chunk_body_impl(uint64_t, beast::string_view bytes, beast::error_code& error) override {
    return on_body_impl(bytes, error);
  }

  void on_response_impl(int, beast::string_view, int, beast::error_code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, beast::error_code&) override {}
  void on_chunk_header_impl(uint64_t, beast::string_view, beast::error_code&) override {}
  void on_finish_impl(beast::error_code&) override {}

  bool encoded_ = false;
};

RequestReader::RequestReader() : parser_(std::make_unique<Parser>()) {}
RequestReader::~RequestReader() = default;

std::optional<ApiError> RequestReader::ReadHead(std::string& input) {
  if (!parser_->got_some()) input.erase(0, input.find_first_not_of("\r\n"));  // RFC 9112, 2.2.
  return parser_->Feed(input, /*body_part=*/false);
}

std::optional<ApiError> RequestReader::ReadBody(std::string& input, std::string* body) {
  parser_->body = body;
  return parser_->Feed(input, /*body_part=*/true);
}

const RequestHead* RequestReader::head() const {
  return parser_->is_header_done() ? &parser_->head : nullptr;
}

bool RequestReader::done() const { return parser_->is_done(); }

}  // namespace sakia
