#ifndef INFERRY_SERVER_FRONTENDS_HTTP_PAGE_FILES_H_
#define INFERRY_SERVER_FRONTENDS_HTTP_PAGE_FILES_H_

#include <map>
#include <string>

#include "server/frontends/http/message.h"

namespace inferry {

// The web page's static files as responses, by path. They hold no data, so they need no token.
std::map<std::string, HttpResponse> PageFiles();

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_HTTP_PAGE_FILES_H_
