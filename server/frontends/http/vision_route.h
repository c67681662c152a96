#ifndef INFERRY_SERVER_FRONTENDS_HTTP_VISION_ROUTE_H_
#define INFERRY_SERVER_FRONTENDS_HTTP_VISION_ROUTE_H_

#include "server/frontends/http/infer_route.h"
#include "server/frontends/http/message.h"
#include "server/frontends/security/access.h"
#include "server/service/inference_service.h"

namespace inferry {

// DeepStack's routes. A call that names no model is for the default detector. It checks the token
// itself, as that may be in the body. `service` must outlive the call.
void HandleVision(InferenceService& service, const Access& access, HttpCall call);

// Adds the fields that these routes' clients read in an error: some look only at `success`, and
// Frigate only at `predictions`.
HttpResponse AsVisionError(HttpResponse error);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_HTTP_VISION_ROUTE_H_
