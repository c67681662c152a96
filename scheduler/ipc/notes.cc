#include "scheduler/ipc/notes.h"

#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "protos/worker.pb.h"

namespace inferry {
namespace {

void WriteSteps(const FileMetadata::Steps& steps, worker::Steps& message) {
  message.set_scale(steps.scale);
  message.set_zero_point(steps.zero_point);
}

}  // namespace

absl::Status WriteFileMetadata(const FileMetadata& notes, int fd) {
  worker::FileMetadata message;
  message.set_channels(notes.channels);
  message.mutable_means()->Add(notes.means.begin(), notes.means.end());
  message.mutable_deviations()->Add(notes.deviations.begin(), notes.deviations.end());
  message.set_resize(notes.resize);
  message.set_width(notes.width);
  message.set_height(notes.height);
  WriteSteps(notes.input_steps, *message.mutable_input_steps());
  message.set_decoder(notes.decoder);
  message.set_yolo_head(notes.yolo_head);
  for (const auto& steps : notes.output_steps) WriteSteps(steps, *message.add_output_steps());
  for (const int output : notes.detection_outputs) message.add_detection_outputs(output);
  message.set_detection_classes(notes.detection_classes);
  message.set_label_file(notes.label_file);
  message.mutable_labels()->Add(notes.labels.begin(), notes.labels.end());
  message.set_trouble(notes.trouble);
  return WriteAll(fd, message.SerializeAsString());
}

absl::StatusOr<FileMetadata> ReadFileMetadataFrom(int fd) {
  worker::FileMetadata message;
  if (lseek(fd, 0, SEEK_SET) != 0 || !message.ParseFromFileDescriptor(fd))
    return absl::DataLossError("the worker's notes on the model are damaged");
  FileMetadata notes = {
      .channels = message.channels(),
      .means = {message.means().begin(), message.means().end()},
      .deviations = {message.deviations().begin(), message.deviations().end()},
      .resize = message.resize(),
      .width = message.width(),
      .height = message.height(),
      .input_steps = {message.input_steps().scale(), message.input_steps().zero_point()},
      .decoder = message.decoder(),
      .yolo_head = message.yolo_head(),
      .detection_outputs = {message.detection_outputs().begin(), message.detection_outputs().end()},
      .detection_classes = message.detection_classes(),
      .label_file = message.label_file(),
      .labels = {message.labels().begin(), message.labels().end()},
      .trouble = Printable(message.trouble())};
  for (const worker::Steps& steps : message.output_steps())
    notes.output_steps.push_back({steps.scale(), steps.zero_point()});
  return notes;
}

}  // namespace inferry
