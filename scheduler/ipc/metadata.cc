#include "scheduler/ipc/metadata.h"

#include "engine/base/file.h"
#include "engine/base/text.h"
#include "protos/worker.pb.h"

namespace inferry {
namespace {

void WriteSteps(const FileMetadata::QuantParams& steps, worker::QuantParams& message) {
  message.set_scale(steps.scale);
  message.set_zero_point(steps.zero_point);
}

}  // namespace

absl::Status WriteFileMetadata(const FileMetadata& metadata, int fd) {
  worker::FileMetadata message;
  message.set_channels(metadata.channels);
  message.mutable_means()->Add(metadata.means.begin(), metadata.means.end());
  message.mutable_deviations()->Add(metadata.deviations.begin(), metadata.deviations.end());
  message.set_resize(metadata.resize);
  message.set_width(metadata.width);
  message.set_height(metadata.height);
  WriteSteps(metadata.input_quantization, *message.mutable_input_quantization());
  message.set_decoder(metadata.decoder);
  message.set_yolo_head(metadata.yolo_head);
  for (const auto& steps : metadata.output_quantization)
    WriteSteps(steps, *message.add_output_quantization());
  for (const int output : metadata.detection_outputs) message.add_detection_outputs(output);
  message.set_detection_classes(metadata.detection_classes);
  message.set_label_file(metadata.label_file);
  message.mutable_labels()->Add(metadata.labels.begin(), metadata.labels.end());
  message.set_trouble(metadata.trouble);
  return WriteAll(fd, message.SerializeAsString());
}

absl::StatusOr<FileMetadata> ReadFileMetadataFrom(int fd) {
  worker::FileMetadata message;
  if (lseek(fd, 0, SEEK_SET) != 0 || !message.ParseFromFileDescriptor(fd))
    return absl::DataLossError("the worker's metadata of the model is damaged");
  FileMetadata metadata = {
      .channels = message.channels(),
      .means = {message.means().begin(), message.means().end()},
      .deviations = {message.deviations().begin(), message.deviations().end()},
      .resize = message.resize(),
      .width = message.width(),
      .height = message.height(),
      .input_quantization = {message.input_quantization().scale(),
                             message.input_quantization().zero_point()},
      .decoder = message.decoder(),
      .yolo_head = message.yolo_head(),
      .detection_outputs = {message.detection_outputs().begin(), message.detection_outputs().end()},
      .detection_classes = message.detection_classes(),
      .label_file = message.label_file(),
      .labels = {message.labels().begin(), message.labels().end()},
      .trouble = Printable(message.trouble())};
  for (const worker::QuantParams& steps : message.output_quantization())
    metadata.output_quantization.push_back({steps.scale(), steps.zero_point()});
  return metadata;
}

}  // namespace inferry
