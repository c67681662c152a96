#ifndef INFERRY_SERVER_VISION_CODECS_SPNG_CONTEXT_H_
#define INFERRY_SERVER_VISION_CODECS_SPNG_CONTEXT_H_

#include <memory>

#include "spng.h"

namespace inferry {

struct SpngFreer {
  void operator()(spng_ctx* context) const { spng_ctx_free(context); }
};
using SpngContext = std::unique_ptr<spng_ctx, SpngFreer>;

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_CODECS_SPNG_CONTEXT_H_
