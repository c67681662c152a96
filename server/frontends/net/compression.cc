#include "server/frontends/net/compression.h"

#include <algorithm>
#include <array>
#include <memory>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"

#define ZLIB_CONST
#include "zlib.h"

namespace inferry {
namespace {

constexpr int kGzipWrapper = 16;
constexpr int kEitherWrapper = 32;
constexpr int kMemoryLevel = 8;

void Feed(z_stream& stream, absl::string_view data) {
  stream.next_in = reinterpret_cast<const Bytef*>(data.data());
  stream.avail_in = static_cast<uInt>(data.size());
}

// One call of inflate or deflate.
int Pump(z_stream& stream, int (*step)(z_stream*, int), int flush, std::string& output) {
  std::array<char, 32768> piece;
  stream.next_out = reinterpret_cast<Bytef*>(piece.data());
  stream.avail_out = piece.size();
  const int result = step(&stream, flush);
  output.append(piece.data(), piece.size() - stream.avail_out);
  return result;
}

}  // namespace

absl::StatusOr<std::string> Decompress(absl::string_view data, size_t limit) {
  z_stream stream = {};
  if (inflateInit2(&stream, MAX_WBITS + kEitherWrapper) != Z_OK)
    return absl::InternalError("zlib cannot start");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  Feed(stream, data);
  std::string output;
  while (true) {
    const int result = Pump(stream, inflate, Z_NO_FLUSH, output);
    if (output.size() > limit)
      return absl::ResourceExhaustedError(
          absl::StrCat("once decompressed, the request has more than the ", limit,
                       " bytes that max_request_mb allows"));
    if (result == Z_STREAM_END && stream.avail_in == 0) return output;
    // gzip streams may be concatenated.
    if ((result == Z_STREAM_END ? inflateReset(&stream) : result) != Z_OK)
      return InvalidArgument("the request cannot be decompressed: ",
                             stream.msg == nullptr ? "it is cut short" : stream.msg);
  }
}

absl::StatusOr<std::string> Compress(const std::vector<std::string>& parts, Encoding encoding) {
  z_stream stream = {};
  const int window = MAX_WBITS + (encoding == Encoding::kGzip ? kGzipWrapper : 0);
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, window, kMemoryLevel, Z_DEFAULT_STRATEGY) !=
      Z_OK)
    return absl::InternalError("zlib cannot start");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, deflateEnd);
  std::string output;
  for (const std::string& part : parts) {
    for (Feed(stream, part); stream.avail_in > 0;) Pump(stream, deflate, Z_NO_FLUSH, output);
  }
  while (Pump(stream, deflate, Z_FINISH, output) == Z_OK) {
  }
  return output;
}

}  // namespace inferry
