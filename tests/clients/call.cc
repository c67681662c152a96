// Calls a daemon through the installed client, for tests/e2e/clients/test_cpp_client.py.
// Usage: call URL infer|late|detect [TOKEN [CA [CERTIFICATE KEY]]], with the input on stdin.

#include <inferry/client.h>

#include <chrono>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

namespace {

namespace client = inferry::client;

absl::Status Infer(const client::Client& daemon, const client::CallOptions& options) {
  const auto metadata = daemon.Metadata("shapes");
  if (!metadata.ok()) return metadata.status();
  std::vector<float> pixels;
  for (float value = 0; std::cin >> value;) pixels.push_back(value);
  const auto answer = daemon.Infer(
      "shapes", {client::MakeInput(metadata->inputs[0].name, {1, 8, 8, 3}, pixels)}, options);
  if (!answer.ok()) return answer.status();
  const auto values = answer->outputs[0].Values<float>();
  if (!values.ok() || answer->outputs[0].Values<int32_t>().ok())
    return absl::InternalError("the output's type is mistaken");
  for (const float value : *values) std::cout << value << "\n";
  return daemon.CheckReady("shapes");
}

absl::Status Detect(const client::Client& daemon) {
  std::ostringstream photo;
  photo << std::cin.rdbuf();
  const auto answer = daemon.Detect("shapes", photo.str());
  if (!answer.ok()) return answer.status();
  for (const client::Prediction& found : answer->predictions)
    std::cout << found.label << " " << (found.box ? found.box->y_max : -1) << "\n";
  return absl::OkStatus();
}

absl::Status Call(std::vector<std::string> words) {
  words.resize(7);
  client::Options options;
  options.url = words[1];
  options.token = words[3];
  options.ca_file = words[4];
  options.certificate_file = words[5];
  options.key_file = words[6];
  const auto daemon = client::Client::Create(options);
  if (!daemon.ok()) return daemon.status();
  if (words[2] == "detect") return Detect(*daemon);
  client::CallOptions call;
  if (words[2] == "late") call.deadline = std::chrono::system_clock::now();
  return Infer(*daemon, call);
}

}  // namespace

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);  // Or a large photo is read byte by byte.
  const absl::Status status = Call({argv, argv + argc});
  if (!status.ok()) std::cerr << status << "\n";
  return status.raw_code();
}
