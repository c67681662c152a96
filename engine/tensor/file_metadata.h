#ifndef INFERRY_ENGINE_TENSOR_FILE_METADATA_H_
#define INFERRY_ENGINE_TENSOR_FILE_METADATA_H_

#include <cstdint>
#include <string>
#include <vector>

namespace inferry {

// What a model file says about its input images and the meaning of its outputs. An empty or zero
// field is unspecified.
struct FileMetadata {
  // A stored q means scale * (q - zero_point).
  struct QuantParams {
    float scale = 0;
    int64_t zero_point = 0;
  };

  // Of the first input.
  std::string channels;  // "rgb" or "bgr".
  // The model gets (pixel - mean) / deviation, for pixels from 0 to 255.
  std::vector<float> means;
  std::vector<float> deviations;
  std::string resize;
  int width = 0;
  int height = 0;
  QuantParams input_quantization;

  std::string decoder;    // Or the exporter's task name, if no decoder fits.
  std::string yolo_head;  // As in the `photo` config.
  std::vector<QuantParams> output_quantization;
  // Where a detection operator's boxes, classes, scores and count are among the outputs.
  std::vector<int> detection_outputs;
  int64_t detection_classes = 0;
  std::string label_file;           // The raw text, or else
  std::vector<std::string> labels;  // one label per class.

  std::string trouble;  // Why some metadata could not be read.
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_TENSOR_FILE_METADATA_H_
