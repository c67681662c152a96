#ifndef INFERRY_SERVER_HTTP_VISION_ROUTE_H_
#define INFERRY_SERVER_HTTP_VISION_ROUTE_H_

#include "server/http/infer_route.h"
#include "server/http/message.h"
#include "server/inference_service.h"
#include "server/security/access.h"

namespace inferry {

// DeepStack's routes. A call that names no model is for the default detector. It checks the token
// itself, as that may be in the body. `service` must outlive the call.
void HandleVision(InferenceService& service, const Access& access, HttpCall call);

// An error of ours as these routes' clients read it: some look only at `success`, and Frigate only
// at `predictions`.
HttpResponse AsVisionError(HttpResponse error);

}  // namespace inferry

#endif  // INFERRY_SERVER_HTTP_VISION_ROUTE_H_
