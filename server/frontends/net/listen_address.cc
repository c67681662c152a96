#include "server/frontends/net/listen_address.h"

#include <netdb.h>

#include <array>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

absl::StatusOr<AddressList> LookUp(const std::string& host, int port) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (const int error = getaddrinfo(host.c_str(), absl::StrCat(port).c_str(), &hints, &list);
      error != 0) {
    return InvalidArgument("cannot listen on ", Quoted(host), ": ", gai_strerror(error),
                           "; give an address without a port, such as 127.0.0.1 or 0.0.0.0");
  }
  return AddressList(list, freeaddrinfo);
}

}  // namespace

absl::StatusOr<ListenAddress> ListenAddress::Resolve(absl::string_view host) {
  ASSIGN_OR_RETURN(const AddressList list,
                   LookUp(std::string(absl::StripSuffix(absl::StripPrefix(host, "["), "]")), 0));
  const addrinfo* chosen = list.get();
  for (const addrinfo* entry = chosen; entry != nullptr && chosen->ai_family != AF_INET;
       entry = entry->ai_next) {
    if (entry->ai_family == AF_INET) chosen = entry;
  }
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(chosen->ai_addr, chosen->ai_addrlen, text.data(), text.size(), nullptr, 0,
              NI_NUMERICHOST);
  ListenAddress address;
  address.ip_ = text.data();
  return address;
}

ListenAddress ListenAddress::WithPort(int port) const {
  ListenAddress address = *this;
  address.port_ = port;
  return address;
}

std::string ListenAddress::ToString() const {
  return absl::StrContains(ip_, ':') ? absl::StrCat("[", ip_, "]:", port_)
                                     : absl::StrCat(ip_, ":", port_);
}

ListenAddress ListenAddress::AsIpv4() const {
  ListenAddress address = *this;
  if (absl::StrContains(ip_, ':')) address.ip_ = ip_ == "::" ? "0.0.0.0" : "127.0.0.1";
  return address;
}

bool ListenAddress::IsLoopback() const { return ip_.starts_with("127.") || ip_ == "::1"; }

absl::StatusOr<UniqueFd> ListenAddress::Listen(absl::string_view flag) const {
  ASSIGN_OR_RETURN(const AddressList address, LookUp(ip_, port_));
  UniqueFd fd(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  if (fd.valid() && setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
      bind(fd.get(), address->ai_addr, address->ai_addrlen) == 0 &&
      listen(fd.get(), SOMAXCONN) == 0) {
    return fd;
  }
  const absl::Status error = ErrnoError(absl::StrCat("cannot listen on ", ToString()));
  return absl::UnavailableError(
      absl::StrCat(error.message(), "; choose another with --listen or ", flag));
}

}  // namespace inferry
